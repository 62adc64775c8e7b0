# YuNet's landmarks and SFace's vectors. The weights are fetched on first use.
_target_: qface_torch.models.SFace
name: sface
pool: mean
