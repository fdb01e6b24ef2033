from speckdet.cli.main import main

raise SystemExit(main())
