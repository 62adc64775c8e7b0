"""Pictures of an :class:`~qface_torch.Explanation`: a page, a part of a report, or one strip.

What is drawn follows from the names of its tensors, so nothing here asks which model gave them.
"""
