"""The compiled core, and the threads, memory and linear algebra that it runs on."""
