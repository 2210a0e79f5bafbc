// Written by scripts/fit_polynomials.py. The constant term comes first.

#pragma once

#include <array>

namespace tilefold::polynomials {

// NOLINTBEGIN(modernize-use-std-numbers)

/// (e^r - 1 - r) / r^2
inline constexpr std::array kExp32 = {0x1.fffff8p-2, 0x1.55548ep-3, 0x1.555b98p-5, 0x1.123bdap-7, 0x1.685168p-10};
inline constexpr std::array kExp64 = {
    0x1.000000000000cp-1,  0x1.5555555555516p-3,  0x1.555555554fe5fp-5,  0x1.1111111120dd7p-7,  0x1.6c16c185ec874p-10,
    0x1.a01a014ee7b4bp-13, 0x1.a019960993714p-16, 0x1.71ded4ca0ef5ap-19, 0x1.28b0ac705a4d0p-22, 0x1.adfd8401e73d0p-26};

/// The same, for a small relative error in e^r - 1
inline constexpr std::array kExpm132 = {0x1.000000p-1, 0x1.555556p-3,  0x1.5554f0p-5,
                                        0x1.110fe2p-7, 0x1.6d4376p-10, 0x1.a28f3ap-13};
inline constexpr std::array kExpm164 = {0x1.000000p-1,         0x1.5555555555559p-3,  0x1.5555555555557p-5,
                                        0x1.111111110f64cp-7,  0x1.6c16c16c1577ap-10, 0x1.a01a01b008dc7p-13,
                                        0x1.a01a01ab15b08p-16, 0x1.71ddf7ff251ebp-19, 0x1.27e4d13e20fa8p-22,
                                        0x1.af5f4ba5c31fbp-26, 0x1.1f83edf96b1a2p-29};

/// (2^r - 1) / r
inline constexpr std::array kExp232 = {0x1.62e430p-1, 0x1.ebfbd8p-3,  0x1.c6af78p-5,
                                       0x1.3b30b0p-7, 0x1.5f0a66p-10, 0x1.3f906cp-13};
inline constexpr std::array kExp264 = {0x1.62e42fefa39efp-1,  0x1.ebfbdff82c5a5p-3,  0x1.c6b08d704a122p-5,
                                       0x1.3b2ab6fb9ffb3p-7,  0x1.5d87fe78a111cp-10, 0x1.4309130f139cbp-13,
                                       0x1.ffcbfc595bcf6p-17, 0x1.62bfc71ea7788p-20, 0x1.b5253f6036401p-24,
                                       0x1.e61c1058a1947p-28, 0x1.e9471c875b804p-32};

/// (2 atanh(s) / s - 2) / z, where z = s^2
inline constexpr std::array kLog32 = {0x1.55557ap-1, 0x1.995ed6p-2, 0x1.31e09ep-2};
inline constexpr std::array kLog64 = {0x1.5555555555594p-1, 0x1.999999997f6eep-2, 0x1.24924942423edp-2,
                                      0x1.c71c51ceeacd2p-3, 0x1.746649e261b8dp-3, 0x1.39a0b1c03dbcbp-3,
                                      0x1.2f0f4cbb2f684p-3};

/// (That - 2/3) / z
inline constexpr std::array kLogRest64 = {0x1.9999999999995p-2, 0x1.2492492493151p-2, 0x1.c71c71c564101p-3,
                                          0x1.745d183e0e09dp-3, 0x1.3b135ff4cb9c2p-3, 0x1.1121147bebf8cp-3,
                                          0x1.de25cfab065d9p-4, 0x1.eb7900133b211p-4};

/// (sin(r) / r - 1) / z, where z = r^2
inline constexpr std::array kSin32 = {-0x1.555544p-3, 0x1.1106b4p-7, -0x1.99122ap-13};
inline constexpr std::array kSin64 = {-0x1.5555555555548p-3, 0x1.111111110f74fp-7,   -0x1.a01a019beea53p-13,
                                      0x1.71de355a95e44p-19, -0x1.ae5e4ff5d7264p-26, 0x1.5d8ca36ded477p-33};

/// (cos(r) - 1) / z
inline constexpr std::array kCos32 = {-0x1.000000p-1, 0x1.55554ap-5, -0x1.6c0c08p-10, 0x1.99d83cp-16};
inline constexpr std::array kCos64 = {-0x1.000000p-1,        0x1.555555555554bp-5,   -0x1.6c16c16c1502bp-10,
                                      0x1.a01a019c91fc8p-16, -0x1.27e4f7f39861ep-22, 0x1.1ee9dcfb2576ep-29,
                                      -0x1.8fa6f70cbee39p-37};

/// erf(x) / x - 1, in x^2 up to 1
inline constexpr std::array kErf32 = {0x1.06eba8p-3, -0x1.812740p-2,  0x1.ce2d50p-4, -0x1.b7fe8ep-6,
                                      0x1.542deep-8, -0x1.a5099ep-11, 0x1.4c2f4cp-14};
inline constexpr std::array kErf64 = {0x1.06eba8214db69p-3,   -0x1.812746b0379fdp-2,  0x1.ce2f21a04362dp-4,
                                      -0x1.b82ce312abefep-6,  0x1.565bcd1298e84p-8,   -0x1.c02db49afb8cbp-11,
                                      0x1.f9a335368c5f6p-14,  -0x1.f4d3335ad34d6p-17, 0x1.b9ee92f3c5200p-20,
                                      -0x1.5f9810fc0cc3fp-23, 0x1.fc77ba102e001p-27,  -0x1.4675d488fef9fp-30,
                                      0x1.296e609a1cbd9p-34};

/// log(erfc(1 + t))
inline constexpr std::array kLogErfc32 = {-0x1.d97fc0p+0, -0x1.51c99ep+1,  -0x1.afaec8p-1, -0x1.53a786p-5,
                                          0x1.423d3cp-7,  -0x1.d4eda0p-10, 0x1.7290eap-13};
inline constexpr std::array kLogErfc64 = {
    -0x1.d97fbf27aa2a1p+0,  -0x1.51c9b0006c226p+1, -0x1.afabc11a2aaa3p-1, -0x1.5477f099f84c8p-5,  0x1.48c9d386ba1d6p-7,
    -0x1.033f5a846b154p-9,  0x1.f1b05ca7639a1p-13, 0x1.b92cf0f3ae639p-16, -0x1.c851d1f338f03p-16, 0x1.4483ed59c3b6bp-17,
    -0x1.1e2847d246157p-19, 0x1.b82f48bd17350p-23, 0x1.f13b9571c9441p-25, -0x1.1e519fe3ebda7p-25, 0x1.24152a89e77dep-27,
    -0x1.69a45094fe9a7p-30, 0x1.0590c4a37ae5cp-33, -0x1.5510a3cca9dc6p-38};

// NOLINTEND(modernize-use-std-numbers)

}  // namespace tilefold::polynomials
