module @native {
  func.func public @jit_native(%arg0: memref<f64>) -> memref<f64> attributes {llvm.copy_memref, llvm.emit_c_interface} {
    %0 = llvm.mlir.constant(3735928559 : index) : i64
    %1 = call @native_0(%arg0) : (memref<f64>) -> memref<f64>
    %2 = builtin.unrealized_conversion_cast %1 : memref<f64> to !llvm.struct<(ptr, ptr, i64)>
    %3 = llvm.extractvalue %2[0] : !llvm.struct<(ptr, ptr, i64)> 
    %4 = llvm.ptrtoint %3 : !llvm.ptr to i64
    %5 = llvm.icmp "eq" %0, %4 : i64
    %6 = scf.if %5 -> (memref<f64>) {
      %alloc = memref.alloc() : memref<f64>
      memref.copy %1, %alloc : memref<f64> to memref<f64>
      scf.yield %alloc : memref<f64>
    } else {
      scf.yield %1 : memref<f64>
    }
    return %6 : memref<f64>
  }
  func.func public @native_0(%arg0: memref<f64>) -> memref<f64> attributes {diff_method = "adjoint", llvm.linkage = #llvm.linkage<internal>, qnode} {
    %cst = arith.constant 8.000000e-01 : f64
    %cst_0 = arith.constant 1.100000e+00 : f64
    %c0_i64 = arith.constant 0 : i64
    %cst_1 = arith.constant 0.000000e+00 : f64
    %cst_2 = arith.constant 1.5707963267948966 : f64
    %cst_3 = arith.constant 3.1415926535897931 : f64
    %cst_4 = arith.constant -1.5707963267948966 : f64
    %0 = ion.ion {charge = 1.000000e+00 : f64, levels = [#ion.level<label = "downstate", principal = 6 : i64, spin = 5.000000e-01 : f64, orbital = 0.000000e+00 : f64, nuclear = 5.000000e-01 : f64, spin_orbital = 5.000000e-01 : f64, spin_orbital_nuclear = 0.000000e+00 : f64, spin_orbital_nuclear_magnetization = 0.000000e+00 : f64, energy = 0.000000e+00 : f64>, #ion.level<label = "upstate", principal = 6 : i64, spin = 5.000000e-01 : f64, orbital = 0.000000e+00 : f64, nuclear = 5.000000e-01 : f64, spin_orbital = 5.000000e-01 : f64, spin_orbital_nuclear = 1.000000e+00 : f64, spin_orbital_nuclear_magnetization = 0.000000e+00 : f64, energy = 79437130599.833755 : f64>, #ion.level<label = "estate", principal = 6 : i64, spin = 5.000000e-01 : f64, orbital = 1.000000e+00 : f64, nuclear = 5.000000e-01 : f64, spin_orbital = 5.000000e-01 : f64, spin_orbital_nuclear = 1.000000e+00 : f64, spin_orbital_nuclear_magnetization = 1.000000e+00 : f64, energy = 0x43321C217DED5086 : f64>, #ion.level<label = "estate2", principal = 6 : i64, spin = 5.000000e-01 : f64, orbital = 1.000000e+00 : f64, nuclear = 5.000000e-01 : f64, spin_orbital = 1.500000e+00 : f64, spin_orbital_nuclear = 1.000000e+00 : f64, spin_orbital_nuclear_magnetization = 1.000000e+00 : f64, energy = 0x433456B5792E50CE : f64>], mass = 1.709360e+02 : f64, name = "Yb171", position = array<f64: 0.000000e+00, 0.000000e+00, 0.000000e+00>, transitions = [#ion.transition<level_0 = "downstate", level_1 = "estate", einstein_a = 1.200000e+08 : f64, multipole = "E1">, #ion.transition<level_0 = "downstate", level_1 = "estate2", einstein_a = 1.200000e+08 : f64, multipole = "E1">, #ion.transition<level_0 = "upstate", level_1 = "estate", einstein_a = 1.200000e+08 : f64, multipole = "E1">, #ion.transition<level_0 = "upstate", level_1 = "estate2", einstein_a = 1.200000e+08 : f64, multipole = "E1">]} : !ion.ion
    ion.mode {modes = [#ion.phonon<energy = 12566370.614359172 : f64, eigenvector = [5.000000e-01, 0.000000e+00, 0.000000e+00, 5.000000e-01, 0.000000e+00, 0.000000e+00, 5.000000e-01, 0.000000e+00, 0.000000e+00, 5.000000e-01, 0.000000e+00, 0.000000e+00]>]}
    quantum.device shots(%c0_i64) ["liblightning_qubit_catalyst.so", "LightningSimulator", "{'mcmc': False, 'num_burnin': 0, 'kernel_name': None}"]
    %1 = quantum.alloc( 4) : !quantum.reg
    %2 = quantum.extract %1[ 0] : !quantum.reg -> !quantum.bit
    %cst_5 = arith.constant 0.000000e+00 : f64
    %cst_6 = arith.constant 12566370614.359173 : f64
    %cst_7 = arith.constant 0x42F7B65F08561060 : f64
    %3 = arith.mulf %cst_5, %cst_7 : f64
    %4 = arith.mulf %cst_6, %cst_6 : f64
    %5 = arith.divf %3, %4 : f64
    %6 = builtin.unrealized_conversion_cast %2 : !quantum.bit to !ion.qubit
    %7 = ion.parallelprotocol(%6) : !ion.qubit {
    ^bb0(%arg1: !ion.qubit):
      %64 = ion.pulse(%5 : f64) %arg1 {beam = #ion.beam<transition_index = 0 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      %65 = ion.pulse(%5 : f64) %arg1 {beam = #ion.beam<transition_index = 2 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      ion.yield %arg1 : !ion.qubit
    }
    %8 = builtin.unrealized_conversion_cast %7 : !ion.qubit to !quantum.bit
    %cst_8 = arith.constant 1.5707963267948966 : f64
    %cst_9 = arith.constant 12566370614.359173 : f64
    %cst_10 = arith.constant 0x42F7B65F08561060 : f64
    %9 = arith.mulf %cst_8, %cst_10 : f64
    %10 = arith.mulf %cst_9, %cst_9 : f64
    %11 = arith.divf %9, %10 : f64
    %12 = builtin.unrealized_conversion_cast %8 : !quantum.bit to !ion.qubit
    %13 = ion.parallelprotocol(%12) : !ion.qubit {
    ^bb0(%arg1: !ion.qubit):
      %64 = ion.pulse(%11 : f64) %arg1 {beam = #ion.beam<transition_index = 0 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 1.5707963267948966 : f64} : !ion.pulse
      %65 = ion.pulse(%11 : f64) %arg1 {beam = #ion.beam<transition_index = 2 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 1.5707963267948966 : f64} : !ion.pulse
      ion.yield %arg1 : !ion.qubit
    }
    %14 = builtin.unrealized_conversion_cast %13 : !ion.qubit to !quantum.bit
    %cst_11 = arith.constant 3.1415926535897931 : f64
    %cst_12 = arith.constant 12566370614.359173 : f64
    %cst_13 = arith.constant 0x42F7B65F08561060 : f64
    %15 = arith.mulf %cst_11, %cst_13 : f64
    %16 = arith.mulf %cst_12, %cst_12 : f64
    %17 = arith.divf %15, %16 : f64
    %18 = builtin.unrealized_conversion_cast %14 : !quantum.bit to !ion.qubit
    %19 = ion.parallelprotocol(%18) : !ion.qubit {
    ^bb0(%arg1: !ion.qubit):
      %64 = ion.pulse(%17 : f64) %arg1 {beam = #ion.beam<transition_index = 0 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      %65 = ion.pulse(%17 : f64) %arg1 {beam = #ion.beam<transition_index = 2 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      ion.yield %arg1 : !ion.qubit
    }
    %20 = builtin.unrealized_conversion_cast %19 : !ion.qubit to !quantum.bit
    %21 = memref.load %arg0[] : memref<f64>
    %cst_14 = arith.constant 10.995574287564276 : f64
    %cst_15 = arith.constant 12566370614.359173 : f64
    %cst_16 = arith.constant 0x42F7B65F08561060 : f64
    %22 = arith.mulf %cst_14, %cst_16 : f64
    %23 = arith.mulf %cst_15, %cst_15 : f64
    %24 = arith.divf %22, %23 : f64
    %25 = builtin.unrealized_conversion_cast %20 : !quantum.bit to !ion.qubit
    %26 = ion.parallelprotocol(%25) : !ion.qubit {
    ^bb0(%arg1: !ion.qubit):
      %64 = ion.pulse(%24 : f64) %arg1 {beam = #ion.beam<transition_index = 0 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      %65 = ion.pulse(%24 : f64) %arg1 {beam = #ion.beam<transition_index = 2 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      ion.yield %arg1 : !ion.qubit
    }
    %27 = builtin.unrealized_conversion_cast %26 : !ion.qubit to !quantum.bit
    %cst_17 = arith.constant 12.566370614359172 : f64
    %28 = arith.remf %21, %cst_17 : f64
    %cst_18 = arith.constant 0.000000e+00 : f64
    %29 = arith.cmpf olt, %28, %cst_18 : f64
    %30 = scf.if %29 -> (f64) {
      %64 = arith.addf %28, %cst_17 : f64
      scf.yield %64 : f64
    } else {
      scf.yield %28 : f64
    }
    %cst_19 = arith.constant 12566370614.359173 : f64
    %cst_20 = arith.constant 0x42F7B65F08561060 : f64
    %31 = arith.mulf %30, %cst_20 : f64
    %32 = arith.mulf %cst_19, %cst_19 : f64
    %33 = arith.divf %31, %32 : f64
    %34 = builtin.unrealized_conversion_cast %27 : !quantum.bit to !ion.qubit
    %35 = ion.parallelprotocol(%34) : !ion.qubit {
    ^bb0(%arg1: !ion.qubit):
      %64 = ion.pulse(%33 : f64) %arg1 {beam = #ion.beam<transition_index = 0 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 1.5707963267948966 : f64} : !ion.pulse
      %65 = ion.pulse(%33 : f64) %arg1 {beam = #ion.beam<transition_index = 2 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 1.5707963267948966 : f64} : !ion.pulse
      ion.yield %arg1 : !ion.qubit
    }
    %36 = builtin.unrealized_conversion_cast %35 : !ion.qubit to !quantum.bit
    %cst_21 = arith.constant 1.5707963267948966 : f64
    %cst_22 = arith.constant 12566370614.359173 : f64
    %cst_23 = arith.constant 0x42F7B65F08561060 : f64
    %37 = arith.mulf %cst_21, %cst_23 : f64
    %38 = arith.mulf %cst_22, %cst_22 : f64
    %39 = arith.divf %37, %38 : f64
    %40 = builtin.unrealized_conversion_cast %36 : !quantum.bit to !ion.qubit
    %41 = ion.parallelprotocol(%40) : !ion.qubit {
    ^bb0(%arg1: !ion.qubit):
      %64 = ion.pulse(%39 : f64) %arg1 {beam = #ion.beam<transition_index = 0 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      %65 = ion.pulse(%39 : f64) %arg1 {beam = #ion.beam<transition_index = 2 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      ion.yield %arg1 : !ion.qubit
    }
    %42 = builtin.unrealized_conversion_cast %41 : !ion.qubit to !quantum.bit
    %43 = quantum.extract %1[ 2] : !quantum.reg -> !quantum.bit
    %cst_24 = arith.constant 1.100000e+00 : f64
    %cst_25 = arith.constant 5340707511.1026487 : f64
    %cst_26 = arith.constant 0x42F7B65F802DAE00 : f64
    %44 = arith.mulf %cst_24, %cst_26 : f64
    %45 = arith.mulf %cst_25, %cst_25 : f64
    %46 = arith.divf %44, %45 : f64
    %47 = builtin.unrealized_conversion_cast %42 : !quantum.bit to !ion.qubit
    %48 = builtin.unrealized_conversion_cast %43 : !quantum.bit to !ion.qubit
    %49:2 = ion.parallelprotocol(%47, %48) : !ion.qubit, !ion.qubit {
    ^bb0(%arg1: !ion.qubit, %arg2: !ion.qubit):
      %64 = ion.pulse(%46 : f64) %arg1 {beam = #ion.beam<transition_index = 0 : i64, rabi = 5340707511.1026487 : f64, detuning = 0x42E7B65F802DAE00 : f64, polarization = [0, 0, 1], wavevector = [-1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      %65 = ion.pulse(%46 : f64) %arg1 {beam = #ion.beam<transition_index = 2 : i64, rabi = 4398229715.0257101 : f64, detuning = 0x42E7B65F99586620 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      %66 = ion.pulse(%46 : f64) %arg1 {beam = #ion.beam<transition_index = 2 : i64, rabi = 4398229715.0257101 : f64, detuning = 0x42E7B65F6702F5E0 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      %67 = ion.pulse(%46 : f64) %arg2 {beam = #ion.beam<transition_index = 0 : i64, rabi = 5340707511.1026487 : f64, detuning = 0x42E7B65F802DAE00 : f64, polarization = [0, 0, 1], wavevector = [-1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      %68 = ion.pulse(%46 : f64) %arg2 {beam = #ion.beam<transition_index = 2 : i64, rabi = 4398229715.0257101 : f64, detuning = 0x42E7B65F99586620 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      %69 = ion.pulse(%46 : f64) %arg2 {beam = #ion.beam<transition_index = 2 : i64, rabi = 4398229715.0257101 : f64, detuning = 0x42E7B65F6702F5E0 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 0.000000e+00 : f64} : !ion.pulse
      ion.yield %arg1, %arg2 : !ion.qubit, !ion.qubit
    }
    %50 = builtin.unrealized_conversion_cast %49#0 : !ion.qubit to !quantum.bit
    %51 = builtin.unrealized_conversion_cast %49#1 : !ion.qubit to !quantum.bit
    %cst_27 = arith.constant 8.000000e-01 : f64
    %cst_28 = arith.constant 12566370614.359173 : f64
    %cst_29 = arith.constant 0x42F7B65F08561060 : f64
    %52 = arith.mulf %cst_27, %cst_29 : f64
    %53 = arith.mulf %cst_28, %cst_28 : f64
    %54 = arith.divf %52, %53 : f64
    %55 = builtin.unrealized_conversion_cast %50 : !quantum.bit to !ion.qubit
    %56 = ion.parallelprotocol(%55) : !ion.qubit {
    ^bb0(%arg1: !ion.qubit):
      %64 = ion.pulse(%54 : f64) %arg1 {beam = #ion.beam<transition_index = 0 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 1.5707963267948966 : f64} : !ion.pulse
      %65 = ion.pulse(%54 : f64) %arg1 {beam = #ion.beam<transition_index = 2 : i64, rabi = 12566370614.359173 : f64, detuning = 0x42E7B65F08561060 : f64, polarization = [0, 0, 1], wavevector = [1, 0, 0]>, phase = 1.5707963267948966 : f64} : !ion.pulse
      ion.yield %arg1 : !ion.qubit
    }
    %57 = builtin.unrealized_conversion_cast %56 : !ion.qubit to !quantum.bit
    %58 = quantum.namedobs %57[ PauliY] : !quantum.obs
    %59 = quantum.namedobs %51[ PauliZ] : !quantum.obs
    %60 = quantum.tensor %58, %59 : !quantum.obs
    %61 = quantum.expval %60 : f64
    %alloc = memref.alloc() {alignment = 64 : i64} : memref<f64>
    memref.store %61, %alloc[] : memref<f64>
    %62 = quantum.insert %1[ 0], %57 : !quantum.reg, !quantum.bit
    %63 = quantum.insert %62[ 2], %51 : !quantum.reg, !quantum.bit
    quantum.dealloc %63 : !quantum.reg
    quantum.device_release
    return %alloc : memref<f64>
  }
  func.func @setup() {
    quantum.init
    return
  }
  func.func @teardown() {
    quantum.finalize
    return
  }
}
