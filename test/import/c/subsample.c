// dict(planes=3, h=11, w=13, step=2, src=r(429), dst=r(126)), ["dst"]
void subsample(int planes, int h, int w, int step, const double* src, double* dst) {
    int oh = (h - 1) / step + 1, ow = (w - 1) / step + 1;
    for (int p = 0; p < planes; p++)
        for (int y = 0; y < oh; y++)
            for (int x = 0; x < ow; x++) dst[(p * oh + y) * ow + x] = src[(p * h + y * step) * w + x * step];
}
