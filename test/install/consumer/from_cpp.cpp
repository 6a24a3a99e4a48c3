#include <polyc/polyc.h>

#include <iostream>

int main() {
    auto k = polyc::make_kernel("{ [i] : 0 <= i < n }", "out[i] = 2*a[i]");
    k = polyc::add_dtypes(k, {{"a", "f32"}});
    k = polyc::split_iname(k, "i", 128);
    k = polyc::tag_inames(k, {{"i_outer", "g.0"}, {"i_inner", "l.0"}});
    std::cout << polyc::generate_cuda(k);
    try {
        polyc::split_iname(k, "absent", 2);
    } catch (const polyc::Error& error) {
        std::cout << "caught: " << error.what() << '\n';
    }
}
