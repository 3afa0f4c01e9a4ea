from gmaild.cli import main

main()
