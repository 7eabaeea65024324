"""The definitions of the gates that OpenQASM's exporters use without defining them.

Each is exact, with its global phase, which `_phase` adds. Names that start with `_` are for the libraries' own use.
"""

from collections.abc import Mapping

BUILT_IN = """
gate U(theta, phi, lam) a { Rot(lam, theta, phi) a; _phase((phi + lam) / 2); }
gate CX a, b { CNOT a, b; }
gate gphase(gamma) { _phase(gamma); }
"""

RENAMED: Mapping[str, str] = {
    "id": "Identity",
    "x": "PauliX",
    "y": "PauliY",
    "z": "PauliZ",
    "h": "Hadamard",
    "s": "S",
    "t": "T",
    "sx": "SX",
    "rx": "RX",
    "ry": "RY",
    "rz": "RZ",
    **dict.fromkeys(("p", "phase", "u1"), "PhaseShift"),
    "cx": "CNOT",
    "cz": "CZ",
    "swap": "SWAP",
    "rxx": "MS",
    "rzz": "IsingZZ",
}
"""The `quantum` dialect has these standard gates under names of its own."""

STANDARD = """
gate u3(theta, phi, lam) a { U(theta, phi, lam) a; }
gate u(theta, phi, lam) a { U(theta, phi, lam) a; }
gate u2(phi, lam) a { U(pi / 2, phi, lam) a; }
gate u0(length) a { }
gate sdg a { p(-pi / 2) a; }
gate tdg a { p(-pi / 4) a; }
gate sxdg a { rx(-pi / 2) a; _phase(-pi / 4); }

gate cy a, b { rx(pi / 2) b; cz a, b; rx(-pi / 2) b; }
gate ch a, b { ry(pi / 4) b; cx a, b; ry(-pi / 4) b; }
gate crz(theta) a, b { rz(theta / 2) b; rzz(-theta / 2) a, b; }
gate crx(theta) a, b { ry(-pi / 2) b; crz(theta) a, b; ry(pi / 2) b; }
gate cry(theta) a, b { rx(pi / 2) b; crz(theta) a, b; rx(-pi / 2) b; }
gate cp(lam) a, b { p(lam / 2) a; crz(lam) a, b; }
gate cphase(lam) a, b { cp(lam) a, b; }
gate cu1(lam) a, b { cp(lam) a, b; }
gate cs a, b { cp(pi / 2) a, b; }
gate csdg a, b { cp(-pi / 2) a, b; }
gate csx a, b { t a; crx(pi / 2) a, b; }
gate cu3(theta, phi, lam) a, b { cp(lam) a, b; cry(theta) a, b; cp(phi) a, b; }
gate cu(theta, phi, lam, gamma) a, b { p(gamma) a; cu3(theta, phi, lam) a, b; }

gate _ccp(lam) a, b, c { cp(lam / 2) b, c; cx a, b; cp(-lam / 2) b, c; cx a, b; cp(lam / 2) a, c; }
gate ccx a, b, c { h c; _ccp(pi) a, b, c; h c; }
gate cswap a, b, c { cx c, b; ccx a, b, c; cx c, b; }
gate _c3p(lam) a, b, c, d {
    cp(lam / 2) c, d; ccx a, b, c; cp(-lam / 2) c, d; ccx a, b, c; _ccp(lam / 2) a, b, d;
}
gate c3x a, b, c, d { h d; _c3p(pi) a, b, c, d; h d; }
gate c3sqrtx a, b, c, d { h d; _c3p(pi / 2) a, b, c, d; h d; }
gate c4x a, b, c, d, e {
    h e; cp(pi / 2) d, e; c3x a, b, c, d; cp(-pi / 2) d, e; c3x a, b, c, d; _c3p(pi / 2) a, b, c, e; h e;
}

gate _kick a, b { t b; cx a, b; tdg b; }
gate rccx a, b, c { h c; _kick b, c; cx a, c; _kick b, c; h c; }
gate rc3x a, b, c, d {
    h d; _kick c, d; h d; cx a, d; _kick b, d; cx a, d; _kick b, d; h d; _kick c, d; h d;
}
"""
"""These are the other gates of `qelib1.inc` and `stdgates.inc`."""

BRAKET_RENAMED: Mapping[str, str] = {
    **{name: name for name in ("h", "x", "y", "z", "s", "t", "rx", "ry", "rz", "swap", "cy", "cz", "cswap")},
    **{"i": "id", "si": "sdg", "ti": "tdg", "v": "sx", "vi": "sxdg", "phaseshift": "p", "cnot": "cx", "cv": "csx"},
    **{"cphaseshift": "cp", "ccnot": "ccx", "xx": "rxx", "zz": "rzz"},
}
"""Braket has these standard gates, some under names of its own."""

BRAKET = """
gate prx(theta, phi) a { rz(-phi) a; rx(theta) a; rz(phi) a; }
gate gpi(phi) a { rz(-phi) a; x a; rz(phi) a; }
gate gpi2(phi) a { prx(pi / 2, phi) a; }
gate ms(phi, chi, theta) a, b { rz(-phi) a; rz(-chi) b; rxx(theta) a, b; rz(phi) a; rz(chi) b; }
gate yy(theta) a, b { ms(pi / 2, pi / 2, theta) a, b; }
gate xy(theta) a, b {
    rx(pi / 2) a; rx(pi / 2) b; cx a, b; rx(-theta / 2) a; rz(-theta / 2) b; cx a, b; rx(-pi / 2) a; rx(-pi / 2) b;
}
gate iswap a, b { s a; s b; h a; cx a, b; cx b, a; h b; }
gate pswap(phi) a, b { swap a, b; rzz(phi) a, b; _phase(phi / 2); }
gate cphaseshift00(phi) a, b { p(-phi) a; p(-phi) b; cp(phi) a, b; _phase(phi); }
gate cphaseshift01(phi) a, b { p(phi) b; cp(-phi) a, b; }
gate cphaseshift10(phi) a, b { p(phi) a; cp(-phi) a, b; }
gate ecr a, b { s a; sx b; cx a, b; x a; _phase(-pi / 4); }
"""

QUANTINUUM = """
gate Rz(lam) a { rz(lam) a; }
gate U1q(theta, phi) a { prx(theta, phi) a; }
gate ZZ a, b { rzz(pi / 2) a, b; }
gate RZZ(theta) a, b { rzz(theta) a, b; }
gate Rxxyyzz(alpha, beta, gamma) a, b { rxx(alpha) a, b; yy(beta) a, b; rzz(gamma) a, b; }
"""
"""pytket's `hqslib1.inc` adds these to the standard gates."""

DEFINED_BY_FILES = """
gate r(theta, phi) a { prx(theta, phi) a; }
gate vdg a { sxdg a; }
gate ryy(theta) a, b { yy(theta) a, b; }
gate yyphase(theta) a, b { yy(theta) a, b; }
gate zzmax a, b { rzz(pi / 2) a, b; }
gate rzx(theta) a, b { ry(pi / 2) a; rxx(theta) a, b; ry(-pi / 2) a; }
"""
"""Qiskit and pytket write out longer definitions of these, which take more pulses."""
