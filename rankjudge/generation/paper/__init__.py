"""The paper's planting: blueprints, two renderings, and three checks that know the label."""
