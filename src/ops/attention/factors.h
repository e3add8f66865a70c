typedef struct {
    float scale, delta, peak;  // of the scores, of each sum of dO O, and of the greatest |dS|
    float outs[3];             // of O or dQ, dK and dV
    float dropout;
    uint seed;
} AttentionFactors;
