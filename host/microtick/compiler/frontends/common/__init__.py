"""What the frontends share: checked ways to add each kind of operator to a graph."""
