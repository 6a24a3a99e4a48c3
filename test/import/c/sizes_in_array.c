// dict(dims=np.array([5, 6, 7], "int32"), u=r(100, 100, 100), du=r(100, 100, 100)), ["u"]
void sizes_in_array(const int dims[3], double u[100][100][100], const double du[100][100][100]) {
    for (int i = 0; i < dims[0]; i++)
        for (int j = 0; j < dims[1]; j++)
            for (int k = 0; k < dims[2]; k++) u[i][j][k] += du[i][j][k];
}
