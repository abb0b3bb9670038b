import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import javax.security.sasl.AuthenticationException;
import org.apache.hive.service.auth.PasswdAuthenticationProvider;

/** Lets a client into HiveServer2 if it has the password that Spark Connect asks for. Any user name will do. */
public class HivePassword implements PasswdAuthenticationProvider {
    private static final String PASSWORD = System.getenv("SPARK_CONNECT_AUTHENTICATE_TOKEN");

    public void Authenticate(String user, String password) throws AuthenticationException {
        if (!isRight(password)) {
            throw new AuthenticationException("Wrong password");
        }
    }

    /** It takes as long wherever the first wrong character is. */
    static boolean isRight(String given) {
        return MessageDigest.isEqual(given.getBytes(StandardCharsets.UTF_8), PASSWORD.getBytes(StandardCharsets.UTF_8));
    }
}
