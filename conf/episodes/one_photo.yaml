# With one photo each, LDA can learn nothing of the light, so the stage before it must.
references: 1
learning_rate: 0.01
