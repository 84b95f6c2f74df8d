"""From a folder or an archive, as people and their tools lay it out, to labelled pictures."""
