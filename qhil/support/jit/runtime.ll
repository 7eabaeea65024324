; The operators that are more than one instruction. Where Python would raise, they give what NumPy gives.

define internal i64 @int.modulo(i64 %a, i64 %b) alwaysinline {
  ; The processor traps on a divisor of 0, and on the least number divided by -1.
  %next = add i64 %b, 1
  %traps = icmp ult i64 %next, 2
  %divisor = select i1 %traps, i64 1, i64 %b
  %rest = srem i64 %a, %divisor
  %signs = xor i64 %rest, %b
  %differ = icmp slt i64 %signs, 0
  %inexact = icmp ne i64 %rest, 0
  %wraps = and i1 %differ, %inexact
  %wrapped = add i64 %rest, %b
  %result = select i1 %wraps, i64 %wrapped, i64 %rest
  ret i64 %result
}

define internal i64 @int.floor_divide(i64 %a, i64 %b) alwaysinline {
  %next = add i64 %b, 1
  %traps = icmp ult i64 %next, 2
  %divisor = select i1 %traps, i64 1, i64 %b
  %quotient = sdiv i64 %a, %divisor
  %rest = srem i64 %a, %divisor
  %signs = xor i64 %rest, %b
  %differ = icmp slt i64 %signs, 0
  %inexact = icmp ne i64 %rest, 0
  %rounded_up = and i1 %differ, %inexact
  %excess = zext i1 %rounded_up to i64
  %floor = sub i64 %quotient, %excess
  %product = mul i64 %a, %b
  %result = select i1 %traps, i64 %product, i64 %floor
  ret i64 %result
}

define internal i64 @int.shift_left(i64 %a, i64 %b) alwaysinline {
  %fits = icmp ult i64 %b, 64
  %shifted = shl i64 %a, %b
  %result = select i1 %fits, i64 %shifted, i64 0
  ret i64 %result
}

define internal i64 @int.shift_right(i64 %a, i64 %b) alwaysinline {
  %bits = call i64 @llvm.umin.i64(i64 %b, i64 63)
  %result = ashr i64 %a, %bits
  ret i64 %result
}

define internal i64 @uint.shift_right(i64 %a, i64 %b) alwaysinline {
  %fits = icmp ult i64 %b, 64
  %shifted = lshr i64 %a, %b
  %result = select i1 %fits, i64 %shifted, i64 0
  ret i64 %result
}

define internal double @float.modulo(double %a, double %b) alwaysinline {
  %rest = frem double %a, %b
  %rest_is_negative = fcmp olt double %rest, 0.0
  %b_is_negative = fcmp olt double %b, 0.0
  %differ = xor i1 %rest_is_negative, %b_is_negative
  %inexact = fcmp one double %rest, 0.0
  %wraps = and i1 %differ, %inexact
  %wrapped = fadd double %rest, %b
  %size = select i1 %wraps, double %wrapped, double %rest
  %result = call double @llvm.copysign.f64(double %size, double %b)
  ret double %result
}

define internal {double, double} @complex.multiply(double %a, double %b, double %c, double %d) alwaysinline {
  %ac = fmul double %a, %c
  %bd = fmul double %b, %d
  %ad = fmul double %a, %d
  %bc = fmul double %b, %c
  %real = fsub double %ac, %bd
  %imaginary = fadd double %ad, %bc
  %half = insertvalue {double, double} poison, double %real, 0
  %result = insertvalue {double, double} %half, double %imaginary, 1
  ret {double, double} %result
}

; This is Smith's method, which scales by the divisor's larger part so that nothing overflows on the way.
define internal {double, double} @complex.divide(double %a, double %b, double %c, double %d) {
  %c_size = call double @llvm.fabs.f64(double %c)
  %d_size = call double @llvm.fabs.f64(double %d)
  %c_leads = fcmp oge double %c_size, %d_size
  %large = select i1 %c_leads, double %c, double %d
  %small = select i1 %c_leads, double %d, double %c
  %ratio = fdiv double %small, %large
  %scaled = fmul double %small, %ratio
  %divisor = fadd double %large, %scaled
  %p = select i1 %c_leads, double 1.0, double %ratio
  %q = select i1 %c_leads, double %ratio, double 1.0
  %ap = fmul double %a, %p
  %bq = fmul double %b, %q
  %bp = fmul double %b, %p
  %aq = fmul double %a, %q
  %sum = fadd double %ap, %bq
  %difference = fsub double %bp, %aq
  %real = fdiv double %sum, %divisor
  %imaginary = fdiv double %difference, %divisor
  %half = insertvalue {double, double} poison, double %real, 0
  %result = insertvalue {double, double} %half, double %imaginary, 1
  ret {double, double} %result
}

declare i64 @llvm.umin.i64(i64, i64)
declare i64 @llvm.fptosi.sat.i64.f64(double)
declare i64 @llvm.fptoui.sat.i64.f64(double)
declare double @llvm.ceil.f64(double)
declare double @llvm.copysign.f64(double, double)
declare double @llvm.cos.f64(double)
declare double @llvm.exp.f64(double)
declare double @llvm.fabs.f64(double)
declare double @llvm.floor.f64(double)
declare double @llvm.log.f64(double)
declare double @llvm.pow.f64(double, double)
declare double @llvm.rint.f64(double)
declare double @llvm.sin.f64(double)
declare double @llvm.sqrt.f64(double)
declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)
declare double @atan(double) nounwind willreturn memory(none)
declare double @atan2(double, double) nounwind willreturn memory(none)
declare double @expm1(double) nounwind willreturn memory(none)
declare double @hypot(double, double) nounwind willreturn memory(none)
declare double @log1p(double) nounwind willreturn memory(none)
