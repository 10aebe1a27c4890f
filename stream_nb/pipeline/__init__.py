"""The stages that a record passes, and how they are built (`build`) and run (`pipeline`)."""
