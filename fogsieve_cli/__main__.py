from fogsieve_cli.main import main

main()
