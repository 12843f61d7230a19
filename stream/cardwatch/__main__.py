from cardwatch.cli.main import main

main()
