from dressform.cli import main

raise SystemExit(main())
