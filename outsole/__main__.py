from outsole.cli import run

run()
