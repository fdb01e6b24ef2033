"""Which anchors answer for each object: NDDM and its peers."""
