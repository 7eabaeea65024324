#map = affine_map<(d0) -> ()>
#map1 = affine_map<(d0) -> (d0)>
module @layers {
  func.func public @jit_layers(%arg0: tensor<f64>, %arg1: tensor<3xf64>) -> (tensor<f64>, tensor<f64>, tensor<4xf64>) attributes {llvm.emit_c_interface} {
    %cst = arith.constant dense<3.000000e-01> : tensor<1xf64>
    %cst_0 = arith.constant dense<-1.000000e+00> : tensor<1xf64>
    %cst_1 = arith.constant dense<5.000000e-01> : tensor<1xf64>
    %cst_2 = arith.constant dense<[1, 0]> : tensor<2xi64>
    %0:3 = call @layers_0(%cst_2, %cst_1, %cst_0, %cst, %arg0, %arg1) : (tensor<2xi64>, tensor<1xf64>, tensor<1xf64>, tensor<1xf64>, tensor<f64>, tensor<3xf64>) -> (tensor<f64>, tensor<f64>, tensor<4xf64>)
    return %0#0, %0#1, %0#2 : tensor<f64>, tensor<f64>, tensor<4xf64>
  }
  func.func public @layers_0(%arg0: tensor<2xi64>, %arg1: tensor<1xf64>, %arg2: tensor<1xf64>, %arg3: tensor<1xf64>, %arg4: tensor<f64>, %arg5: tensor<3xf64>) -> (tensor<f64>, tensor<f64>, tensor<4xf64>) attributes {diff_method = "parameter-shift", llvm.linkage = #llvm.linkage<internal>, qnode} {
    %c0_i64 = arith.constant 0 : i64
    %cst = arith.constant dense<0> : tensor<i64>
    %cst_0 = arith.constant dense<1.000000e+00> : tensor<f64>
    %cst_1 = arith.constant 3.000000e-01 : f64
    %c0 = arith.constant 0 : index
    %c3 = arith.constant 3 : index
    %c1 = arith.constant 1 : index
    %false = arith.constant false
    %c3_i64 = arith.constant 3 : i64
    %c2 = arith.constant 2 : index
    %c1_i64 = arith.constant 1 : i64
    %cst_2 = arith.constant 0.000000e+00 : f64
    %extracted = tensor.extract %arg4[] : tensor<f64>
    quantum.device shots(%c0_i64) ["liblightning_qubit_catalyst.so", "LightningSimulator", "{'mcmc': False, 'num_burnin': 0, 'kernel_name': None}"]
    %0 = quantum.alloc( 4) : !quantum.reg
    %1 = quantum.extract %0[ 0] : !quantum.reg -> !quantum.bit
    %2 = quantum.extract %0[ 1] : !quantum.reg -> !quantum.bit
    %3 = tensor.empty() : tensor<2xi64>
    %4 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel"]} ins(%cst : tensor<i64>) outs(%3 : tensor<2xi64>) {
    ^bb0(%in: i64, %out: i64):
      linalg.yield %in : i64
    } -> tensor<2xi64>
    %5 = tensor.empty() : tensor<2xi1>
    %6 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel"]} ins(%arg0, %4 : tensor<2xi64>, tensor<2xi64>) outs(%5 : tensor<2xi1>) {
    ^bb0(%in: i64, %in_8: i64, %out: i1):
      %44 = arith.cmpi ne, %in, %in_8 : i64
      linalg.yield %44 : i1
    } -> tensor<2xi1>
    %7:2 = quantum.set_basis_state(%6) %1, %2 : (tensor<2xi1>, !quantum.bit, !quantum.bit) -> (!quantum.bit, !quantum.bit)
    quantum.gphase(%cst_1)
    %8 = quantum.insert %0[ 0], %7#0 : !quantum.reg, !quantum.bit
    %9 = quantum.insert %8[ 1], %7#1 : !quantum.reg, !quantum.bit
    %10 = scf.for %arg6 = %c0 to %c3 step %c1 iter_args(%arg7 = %9) -> (!quantum.reg) {
      %44 = arith.index_cast %arg6 : index to i64
      %45 = arith.cmpi slt, %44, %c0_i64 : i64
      %46 = arith.addi %44, %c3_i64 : i64
      %47 = arith.select %45, %46, %44 : i64
      %48 = arith.index_cast %47 : i64 to index
      %49 = arith.maxsi %48, %c0 : index
      %50 = arith.minsi %49, %c2 : index
      %extracted_slice = tensor.extract_slice %arg5[%50] [1] [1] : tensor<3xf64> to tensor<1xf64>
      %collapsed = tensor.collapse_shape %extracted_slice [] : tensor<1xf64> into tensor<f64>
      %51 = quantum.extract %arg7[%44] : !quantum.reg -> !quantum.bit
      %extracted_8 = tensor.extract %collapsed[] : tensor<f64>
      %out_qubits_9 = quantum.custom "RY"(%extracted_8) %51 : !quantum.bit
      %52 = arith.addi %44, %c1_i64 : i64
      %53 = func.call @remainder_0.detensorized(%52, %c3_i64) : (i64, i64) -> i64
      %54 = quantum.extract %arg7[%53] : !quantum.reg -> !quantum.bit
      %out_qubits_10:2 = quantum.custom "CNOT"() %out_qubits_9, %54 : !quantum.bit, !quantum.bit
      %55 = quantum.insert %arg7[%44], %out_qubits_10#0 : !quantum.reg, !quantum.bit
      %56 = quantum.insert %55[%53], %out_qubits_10#1 : !quantum.reg, !quantum.bit
      scf.yield %56 : !quantum.reg
    }
    %11 = catalyst.list_init : <f64>
    %12 = catalyst.list_init : <i64>
    %13 = tensor.empty() : tensor<f64>
    %14 = linalg.fill ins(%cst_2 : f64) outs(%13 : tensor<f64>) -> tensor<f64>
    %15 = linalg.dot ins(%arg5, %arg5 : tensor<3xf64>, tensor<3xf64>) outs(%14 : tensor<f64>) -> tensor<f64>
    %extracted_3 = tensor.extract %15[] : tensor<f64>
    %16 = math.sin %extracted : f64
    %17 = arith.addf %16, %extracted_3 : f64
    catalyst.list_push %17, %11 : <f64>
    %extracted_4 = tensor.extract %arg4[] : tensor<f64>
    catalyst.list_push %extracted_4, %11 : <f64>
    %18 = quantum.extract %10[ 2] : !quantum.reg -> !quantum.bit
    %19 = quantum.extract %10[ 0] : !quantum.reg -> !quantum.bit
    %20 = catalyst.list_pop %11 : <f64>
    %21 = arith.negf %20 : f64
    %out_qubits:2 = quantum.custom "CRY"(%21) %19, %18 : !quantum.bit, !quantum.bit
    %22 = catalyst.list_pop %11 : <f64>
    %23 = arith.negf %22 : f64
    %out_qubits_5 = quantum.custom "RX"(%23) %out_qubits#0 : !quantum.bit
    catalyst.list_dealloc %11 : <f64>
    catalyst.list_dealloc %12 : <i64>
    %24 = quantum.extract %10[ 1] : !quantum.reg -> !quantum.bit
    %out_qubits_6, %out_ctrl_qubits = quantum.custom "S"() %24 ctrls(%out_qubits#1) ctrlvals(%false) : !quantum.bit ctrls !quantum.bit
    %25 = quantum.namedobs %out_qubits_5[ PauliZ] : !quantum.obs
    %26 = quantum.hamiltonian(%arg1 : tensor<1xf64>) %25 : !quantum.obs
    %27 = quantum.namedobs %out_qubits_6[ PauliX] : !quantum.obs
    %28 = quantum.namedobs %out_ctrl_qubits[ PauliY] : !quantum.obs
    %29 = quantum.tensor %27, %28 : !quantum.obs
    %30 = quantum.hamiltonian(%arg2 : tensor<1xf64>) %29 : !quantum.obs
    %31 = quantum.namedobs %out_qubits_5[ PauliX] : !quantum.obs
    %32 = quantum.hamiltonian(%arg3 : tensor<1xf64>) %31 : !quantum.obs
    %33 = tensor.empty() : tensor<3xf64>
    %34 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel"]} ins(%cst_0 : tensor<f64>) outs(%33 : tensor<3xf64>) {
    ^bb0(%in: f64, %out: f64):
      linalg.yield %in : f64
    } -> tensor<3xf64>
    %35 = quantum.hamiltonian(%34 : tensor<3xf64>) %26, %30, %32 : !quantum.obs
    %36 = quantum.expval %35 : f64
    %from_elements = tensor.from_elements %36 : tensor<f64>
    %37 = quantum.namedobs %out_qubits_6[ PauliZ] : !quantum.obs
    %38 = quantum.var %37 : f64
    %from_elements_7 = tensor.from_elements %38 : tensor<f64>
    %39 = quantum.compbasis qubits %out_ctrl_qubits, %out_qubits_5 : !quantum.obs
    %40 = quantum.probs %39 : tensor<4xf64>
    %41 = quantum.insert %10[ 1], %out_qubits_6 : !quantum.reg, !quantum.bit
    %42 = quantum.insert %41[ 2], %out_ctrl_qubits : !quantum.reg, !quantum.bit
    %43 = quantum.insert %42[ 0], %out_qubits_5 : !quantum.reg, !quantum.bit
    quantum.dealloc %43 : !quantum.reg
    quantum.device_release
    return %from_elements, %from_elements_7, %40 : tensor<f64>, tensor<f64>, tensor<4xf64>
  }
  func.func @setup() {
    quantum.init
    return
  }
  func.func @teardown() {
    quantum.finalize
    return
  }
  func.func private @_where_0.detensorized(%arg0: i1, %arg1: i64, %arg2: i64) -> i64 attributes {llvm.linkage = #llvm.linkage<internal>} {
    %0 = arith.select %arg0, %arg1, %arg2 : i64
    return %0 : i64
  }
  func.func private @remainder_0.detensorized(%arg0: i64, %arg1: i64) -> i64 attributes {llvm.linkage = #llvm.linkage<internal>} {
    %c0_i64 = arith.constant 0 : i64
    %c1_i64 = arith.constant 1 : i64
    %c-9223372036854775808_i64 = arith.constant -9223372036854775808 : i64
    %c-1_i64 = arith.constant -1 : i64
    %0 = arith.cmpi eq, %arg1, %c0_i64 : i64
    %1 = call @_where_0.detensorized(%0, %c1_i64, %arg1) : (i1, i64, i64) -> i64
    %2 = arith.cmpi eq, %1, %c0_i64 : i64
    %3 = arith.cmpi eq, %arg0, %c-9223372036854775808_i64 : i64
    %4 = arith.cmpi eq, %1, %c-1_i64 : i64
    %5 = arith.andi %3, %4 : i1
    %6 = arith.ori %2, %5 : i1
    %7 = arith.select %6, %c1_i64, %1 : i64
    %8 = arith.remsi %arg0, %7 : i64
    %9 = arith.select %5, %c0_i64, %8 : i64
    %10 = arith.select %2, %arg0, %9 : i64
    %11 = arith.cmpi ne, %10, %c0_i64 : i64
    %12 = arith.cmpi slt, %10, %c0_i64 : i64
    %13 = arith.cmpi slt, %1, %c0_i64 : i64
    %14 = arith.cmpi ne, %12, %13 : i1
    %15 = arith.andi %14, %11 : i1
    %16 = arith.addi %10, %1 : i64
    %17 = arith.select %15, %16, %10 : i64
    return %17 : i64
  }
}
