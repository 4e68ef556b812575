"""The paper's Figure 4: what regions of a photo attend to. Only `probing` imports TensorFlow."""
