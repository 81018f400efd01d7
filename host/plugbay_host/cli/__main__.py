from plugbay_host.cli import main

main()
