from outsole.cli import main

main()
