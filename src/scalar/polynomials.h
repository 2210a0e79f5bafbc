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

/// (f(r) / r - 1) / z, where z = r^2, for f = arctan
inline constexpr std::array kAtan32 = {-0x1.55553cp-2, 0x1.99917ep-3,  -0x1.241cd0p-3, 0x1.c069b0p-4,  -0x1.57adeep-4,
                                       0x1.d90e88p-5,  -0x1.fb7a72p-6, 0x1.6229f6p-7,  -0x1.d01aa8p-10};
inline constexpr std::array kAtan64 = {
    -0x1.5555555555522p-2, 0x1.9999999995164p-3,  -0x1.2492492371733p-3, 0x1.c71c717cddaf8p-4,   -0x1.745d117d84af6p-4,
    0x1.3b13647ab07fcp-4,  -0x1.110e4080760efp-4, 0x1.e1bae6ec3e99ep-5,  -0x1.ae5b36241ef7bp-5,  0x1.82d01d9146ac1p-5,
    -0x1.5988753a420fdp-5, 0x1.2bf74338df2d6p-5,  -0x1.e94e0fe7be15fp-6, 0x1.676c587f5ad2fp-6,   -0x1.c60bc9d0a1defp-7,
    0x1.d59962d2ad472p-8,  -0x1.780ee16770454p-9, 0x1.b0f185fa67115p-11, -0x1.3c99bdf631f79p-13, 0x1.b7c55a6d9bcd4p-17};

/// (f(r) / r - 1) / z, where z = r^2, for f = arcsin
inline constexpr std::array kAsin32 = {0x1.5555cap-3, 0x1.3301acp-4, 0x1.74808cp-5, 0x1.8c2538p-6, 0x1.59652cp-5};
inline constexpr std::array kAsin64 = {0x1.555555555538fp-3, 0x1.333333336e26dp-4,  0x1.6db6db42dc67cp-5,
                                       0x1.f1c72c11eeafep-6, 0x1.6e89f85557e58p-6,  0x1.1c6ba0146a008p-6,
                                       0x1.c70301f298704p-7, 0x1.8e9fc26940bb2p-7,  0x1.ad039c008b9f5p-8,
                                       0x1.3f20bef217577p-6, -0x1.08868a923d7cdp-6, 0x1.04fbc67cdbda1p-5};

/// (f(r) / r - 1) / z, where z = r^2, for f = sinh
inline constexpr std::array kSinh32 = {0x1.555556p-3, 0x1.1110ecp-7, 0x1.a01ad0p-13, 0x1.76ac86p-19};
inline constexpr std::array kSinh64 = {0x1.5555555555556p-3,  0x1.1111111111040p-7,  0x1.a01a01a0318c3p-13,
                                       0x1.71de3a4058655p-19, 0x1.ae646b4b21f1bp-26, 0x1.6118e07ffded2p-33,
                                       0x1.b52e61175a1d4p-41};

/// (f(r) / r - 1) / z, where z = r^2, for f = tanh
inline constexpr std::array kTanh32 = {-0x1.555532p-2, 0x1.110708p-3, -0x1.b8395ep-5, 0x1.521744p-6, -0x1.75a990p-8};
inline constexpr std::array kTanh64 = {-0x1.55555555554fep-2,  0x1.111111110ac3fp-3,  -0x1.ba1ba1b503f4ap-5,
                                       0x1.664f477ad90d2p-6,   -0x1.226e16323b310p-7, 0x1.d6cf295a5d355p-9,
                                       -0x1.7d68b3cd6277ap-10, 0x1.33668dc23d51ep-11, -0x1.df59a4aefad8ep-13,
                                       0x1.439b05c8ff1cfp-14,  -0x1.0dbaffa2f9556p-16};

/// (f(r) / r - 1) / z, where z = r^2, for f = sin(pi r) / pi
inline constexpr std::array kSinPi32 = {-0x1.a51a5cp+0, 0x1.9f9998p-1, -0x1.861168p-3, 0x1.959dd0p-6};
inline constexpr std::array kSinPi64 = {-0x1.a51a6625307d3p+0,  0x1.9f9cb402bc42ep-1,  -0x1.86a8e4720a5fdp-3,
                                        0x1.ac6805ccb2a12p-6,   -0x1.338169a445116p-9, 0x1.3746a5921b90fp-13,
                                        -0x1.d3e7f7c060054p-18, 0x1.0759b9ce9109bp-22};

/// The cube root from 1/2 to 1, to half the digits
inline constexpr std::array kCbrt32 = {0x1.9d3e7ep-2, 0x1.2224b8p+0, -0x1.e19428p-1, 0x1.1178b2p-1, -0x1.0b389ap-3};
inline constexpr std::array kCbrt64 = {0x1.355e0710b8ea9p-2,  0x1.10a41fb9ee638p+1,  -0x1.57e6f8295b4c6p+2,
                                       0x1.8f3bd3c122779p+3,  -0x1.5fcbf3fd45622p+4, 0x1.c8903e3d00f9dp+4,
                                       -0x1.acbc7948e8e50p+4, 0x1.1b47fe9d21ef1p+4,  -0x1.f3bddccc446d4p+2,
                                       0x1.0839cc30ae58ep+1,  -0x1.fadce85c47b10p-3};

/// (1 + 2x) exp(x^2) erfc(x) - 1, in x / (x + 4) - 1/2
inline constexpr std::array kScaledErfc32 = {
    0x1.dd2c8cp-3, -0x1.1df1aap-2, 0x1.f7f5a0p-5, 0x1.16ec20p-1,  -0x1.9ddbe2p+0, 0x1.7ff538p+1, -0x1.0fa8bep+2,
    0x1.304340p+2, -0x1.09cf58p+2, 0x1.4d033cp+1, -0x1.769268p-1, -0x1.042f0ep-1, 0x1.e5dd6ep-2};
inline constexpr std::array kScaledErfc64 = {
    0x1.dd2c8b74febf6p-3,  -0x1.1df1ad154a287p-2, 0x1.f7f5df66fd93ap-5,  0x1.16ecefcfa4d75p-1,  -0x1.9ddb23c3e93a3p+0,
    0x1.7fee004e1e5e5p+1,  -0x1.0fb06dfe49ae1p+2, 0x1.3079edf524bf0p+2,  -0x1.09623884a7485p+2, 0x1.49c672df1ac90p+1,
    -0x1.8d4a9a5902a07p-1, -0x1.a1df5d4974bddp-2, 0x1.3be0437d55827p-1,  -0x1.99538ddc9a65dp-3, -0x1.7884f8eb69c2dp-3,
    0x1.7ef6eaa3f0f09p-3,  0x1.394af2904eec7p-6,  -0x1.b8d3f744bcc24p-4, 0x1.4d8f911ad229cp-6,  0x1.c8c1706da9c6bp-5,
    -0x1.6350e62a74832p-6, -0x1.a8579f5d7764cp-6, 0x1.b9b1f37d06320p-7,  0x1.001a5108cf61fp-7,  -0x1.2c32160d7f3a8p-8};

/// erfinv(y) / y - 1, in -log(1 - y^2) up to 4
inline constexpr std::array kErfinv32 = {-0x1.d203b6p-4,  0x1.db29ecp-3,  0x1.7a79dap-7,  -0x1.326a08p-9,
                                         -0x1.02fa86p-13, 0x1.601284p-15, 0x1.4dd814p-18, -0x1.26e228p-19,
                                         0x1.09b6d4p-22,  -0x1.5b5908p-27};
inline constexpr std::array kErfinv64 = {
    -0x1.d203b725884aap-4,  0x1.db29fb2fee5a8p-3,   0x1.7a72e72c26578p-7,  -0x1.3211025f86dddp-9,
    -0x1.0c86b7ad19d05p-13, 0x1.8701425cb0b40p-15,  0x1.0f207b9345f11p-19, -0x1.0fd74c9b6e941p-20,
    -0x1.3ea275a197650p-25, 0x1.83a0675665f5ep-26,  0x1.07130885c08c5p-30, -0x1.6c00a9d8253d2p-31,
    0x1.f28886e749d98p-35,  -0x1.366075c48fae2p-36, 0x1.5803a8e98a978p-37, -0x1.61451715f4ef2p-39,
    0x1.988a06e7d88f2p-42,  -0x1.1bd7d6441a597p-45, 0x1.c194c6d4feb5dp-50, -0x1.3bbe51a614bacp-55};

/// erfinv(y) - s, where s^2 = -log(1 - y^2), in 1 / s - 5/16
inline constexpr std::array kErfinvTail32 = {-0x1.54d2c0p-3, -0x1.a5314ap-5, 0x1.626dcep-1, -0x1.16c72ap+0,
                                             0x1.c8d474p-1,  -0x1.0068b0p+2, 0x1.bdb3d8p+2, 0x1.bb276cp+3,
                                             0x1.68cf22p+5,  -0x1.1afe44p+8};
inline constexpr std::array kErfinvTail64 = {
    -0x1.54d2bfa1a1521p-3,  -0x1.a53557cde3d5cp-5,  0x1.626d9664ea237p-1,   -0x1.16759a645f630p+0,
    0x1.c9200a87f72a7p-1,   -0x1.0f59a76eca59dp+2,  0x1.bb81da0dbf083p+2,   0x1.09ab31d510c23p+5,
    0x1.3e1b19413daddp+5,   -0x1.1b0035200440dp+10, 0x1.afd3d4596272dp+9,   0x1.5e7d0a73e5128p+14,
    -0x1.d2cf863fee5bdp+15, -0x1.6152c6984f40cp+18, 0x1.246b8f2011b59p+21,  0x1.5d8c397f31b8ap+15,
    -0x1.963b566e5ebcbp+25, 0x1.86461fa375a84p+27,  0x1.8fddbd1500611p+28,  -0x1.7f5731c82bd72p+32,
    0x1.ac14dd306b5a2p+33,  0x1.4644937df4121p+36,  -0x1.f5e2b267e6aa6p+38, 0x1.3b04f8c1c8f8ap+34,
    0x1.af67fc857180dp+42,  -0x1.eac3cd8329eaep+43, -0x1.ac8d146f41db6p+44, 0x1.2959750a7c207p+47,
    -0x1.4a2d53fbdc1d1p+47};

/// erfinv(y) - s, where s^2 = -log(1 - y^2), in 1 / s - 3/32
inline constexpr std::array kErfinvFarTail32 = {-0x1.b060eep-4, -0x1.41fb7cp-1, 0x1.51a504p+1,  -0x1.2f8954p+3,
                                                0x1.96f824p+5,  -0x1.3b0158p+8, 0x1.c8d866p+10, -0x1.2b8096p+14,
                                                0x1.10576ap+18, -0x1.8bd34cp+20};
inline constexpr std::array kErfinvFarTail64 = {
    -0x1.b060f45c5d9a8p-4,  -0x1.41fbe1abde0fbp-1,  0x1.51aee7ee1a78cp+1,  -0x1.2f30bac9a2abcp+3,
    0x1.91d5f6a121dd3p+5,   -0x1.4408802ed0540p+8,  0x1.2047b104eb73ap+11, -0x1.126c8e5ff2442p+14,
    0x1.12553100551efp+17,  -0x1.1c6f0f4db0f9cp+20, 0x1.2f4a6d4e45713p+23, -0x1.4a97fca6af6f9p+26,
    0x1.703b4096acfc1p+29,  -0x1.a355c478fb926p+32, 0x1.d36f2ea291c28p+35, -0x1.ebec755418b36p+38,
    0x1.4fa4e6ca95a00p+42,  -0x1.2d34c44511ed5p+46, 0x1.c4eccb8410b8bp+48, 0x1.63bc53c7ef715p+52,
    -0x1.088c0436e7264p+51, -0x1.40e701b69c56cp+61, 0x1.4b1e80739e6a7p+64, 0x1.d54f3e82d8e60p+67,
    -0x1.762d4f1a43ce8p+71, -0x1.d0ebc2f5181c2p+73, 0x1.3d1da7a7183c3p+78, -0x1.26b869e2f4707p+80};

/// gammaln(2 + t) / (t (1 + t))
inline constexpr std::array kGammaln32 = {0x1.b0ee60p-2,  -0x1.9ae648p-4,  0x1.0e0dd6p-5,  -0x1.95d51cp-7,
                                          0x1.472494p-8,  -0x1.137e0ep-9,  0x1.eecb14p-11, -0x1.beb4f8p-12,
                                          0x1.131cd2p-13, -0x1.b45d70p-15, 0x1.470da6p-14, -0x1.460ff2p-15};
inline constexpr std::array kGammaln64 = {
    0x1.b0ee6072093cep-2,   -0x1.9ae6509ea10b5p-4,  0x1.0e0c9df2935fap-5,  -0x1.95ce223a97980p-7,
    0x1.4797485392d45p-8,   -0x1.145121fc7b61ep-9,  0x1.dfebcfa04096bp-11, -0x1.a96a3e94c1b61p-12,
    0x1.7ed7301748583p-13,  -0x1.5c86ed94868a7p-14, 0x1.402f7fe1f82fbp-15, -0x1.284b57379caddp-16,
    0x1.13db580338e19p-17,  -0x1.027c51f199cebp-18, 0x1.e649837daa7a9p-20, -0x1.c3cddde09bf99p-21,
    0x1.a8bc2d624f895p-22,  -0x1.c72ad2fde041ep-23, 0x1.c170038bd9d36p-24, -0x1.431caf1406d7fp-26,
    0x1.7ae2c9598af96p-28,  -0x1.00ec2882cbb7ep-25, 0x1.1a36cbe8e8473p-26, 0x1.0614db305a3c7p-27,
    -0x1.2dd2c21220514p-28, -0x1.a44b629b99a4ap-29, 0x1.b428bdf607d74p-30};

/// x times the rest of Stirling's formula, in 1 / x^2
inline constexpr std::array kStirling32 = {0x1.555542p-4, -0x1.6b6886p-9, 0x1.6cc7e8p-11};
inline constexpr std::array kStirling64 = {0x1.55555555554e5p-4,   -0x1.6c16c169bf2cfp-9, 0x1.a019fa3088079p-11,
                                           -0x1.3810c2e3a63f5p-11, 0x1.b8c07f041ee4ep-11, -0x1.ed522e0ee6c57p-10,
                                           0x1.711d612af702bp-8,   -0x1.217188e43b300p-6, 0x1.60f03f8deadd7p-5,
                                           -0x1.bc61cdecf9001p-5};

// NOLINTEND(modernize-use-std-numbers)

}  // namespace tilefold::polynomials
