// dict(h=6, w=19, up=(r(6) * 4).astype("int32"), field=r(114), flux=r(114)), ["field", "flux"]
void table_diffuse(int h, int w, const int* up, double* field, double* flux) {
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) flux[y * w + x] = field[up[y] * w + x] - field[y * w + x];
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) field[y * w + x] += 0.1 * (flux[y * w + x] + flux[up[y] * w + x]);
}
