from rollsure.cli.main import main

main()
