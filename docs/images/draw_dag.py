"""Prints the table of steps for Graphviz: python docs/images/draw_dag.py | tred | dot -Tsvg > docs/images/dag.svg"""

from covisit import config
from covisit.pipeline.table import Kind, steps_of

COLOURS = {Kind.PYTHON: "#d3e5f5", Kind.SQL: "#fdf0c2", Kind.SCRIPT: "#fbd5bd"}

print("""strict digraph dag {
  graph [rankdir=LR, nodesep=0.14, ranksep=0.2, pad=0.15]
  node [shape=box, style="rounded,filled", color="#777777", fontname=Helvetica, fontsize=11, height=0.32, width=0.4]
  edge [color="#777777", arrowsize=0.6]""")
for step in steps_of(config.parse({"catalogue": {"table": "shop.items"}})).values():
    name = step.name.partition(".")[0]  # the further lists are drawn as one
    print(f'  {name} [fillcolor="{COLOURS[step.kind]}"]')
    for earlier in step.after:
        print(f"  {earlier.partition('.')[0]} -> {name}")
print("}")
