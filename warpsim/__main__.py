from warpsim.cli import main

main()
