"""./dev bench: tailrace beside the tools that come with Postgres, measured in the same run."""
