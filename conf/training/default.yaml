# Muon and AdamW, with the defaults of TrainingConfig.
{}
