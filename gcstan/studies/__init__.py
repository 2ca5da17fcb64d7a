"""Many fits at once: simulation studies, and the running of tasks that they share with refits."""
