"""What each step decides, and how it hands work to the warehouse. The DAG and a local build run the same code."""
