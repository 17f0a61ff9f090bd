"""`DeferredClassifier`, and the policies and prototypes that decide when it rebuilds its base model."""
