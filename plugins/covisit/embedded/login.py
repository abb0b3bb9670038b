"""The embedded warehouse's password, and the Java classes that ask for it."""

import hashlib
import re
import secrets
import shutil
import subprocess
from pathlib import Path

from covisit.settings.home import folder, home, locked
from covisit_spark.errors import CovisitError

USER = "covisit"
#: Gives the JVM the password. Other users can read a process's command line, but not its environment.
VARIABLE = "SPARK_CONNECT_AUTHENTICATE_TOKEN"
#: Janino, which comes with Spark, so that no JDK is needed.
_COMPILER = "org.codehaus.commons.compiler.samples.CompilerDemo"


def password_file() -> Path:
    return home() / "warehouse" / "password"


def password() -> str:
    """This home's password, which is made the first time that it is needed."""
    file = password_file()
    with locked("password", "another covisit command"):
        if not file.exists() or not file.stat().st_size:
            folder("warehouse")
            file.touch(0o600)
            file.chmod(0o600)
            file.write_text(secrets.token_hex(32))
        text = file.read_text(errors="replace").strip()
    if not re.fullmatch(r"[\w.~-]{16,256}", text, re.ASCII):
        raise CovisitError(f"{file} must hold 16 to 256 letters and digits. Delete it to get a new password.")
    return text


def compile_checks(names: list[str], java: str, class_path: str) -> Path:
    """Compile these classes from the .java files beside this one, unless that is done. Returns their folder."""
    sources = [Path(__file__).with_name(f"{name}.java") for name in names]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    classes = folder("warehouse/classes") / digest[:16]
    if not classes.exists():
        draft = classes.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        compiler = [java, "-XX:TieredStopAtLevel=1", "-cp", class_path, _COMPILER]
        options = ["-classpath", class_path, "-d", "."]
        result = subprocess.run([*compiler, *options, *sources], cwd=draft, capture_output=True, text=True)
        if result.returncode:
            output = result.stdout + result.stderr
            raise CovisitError(f"The warehouse's password check does not compile: {output}".strip())
        draft.rename(classes)
    return classes
