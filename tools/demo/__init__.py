"""./dev demo: a live shop, replicated and checked."""
