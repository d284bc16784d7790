"""Background work beside the queue. A worker awaits each module's `run(context)`, and again a second after it ends."""
