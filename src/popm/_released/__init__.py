"""What the pickles of earlier releases need in order to open."""
