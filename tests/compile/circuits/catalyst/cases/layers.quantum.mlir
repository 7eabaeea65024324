module @layers {
  func.func public @jit_layers(%arg0: tensor<f64>, %arg1: tensor<3xf64>) -> (tensor<f64>, tensor<f64>, tensor<4xf64>) attributes {llvm.emit_c_interface} {
    %c = stablehlo.constant dense<[1, 0]> : tensor<2xi64>
    %cst = stablehlo.constant dense<5.000000e-01> : tensor<1xf64>
    %cst_0 = stablehlo.constant dense<-1.000000e+00> : tensor<1xf64>
    %cst_1 = stablehlo.constant dense<3.000000e-01> : tensor<1xf64>
    %0:3 = call @layers_0(%c, %cst, %cst_0, %cst_1, %arg0, %arg1) : (tensor<2xi64>, tensor<1xf64>, tensor<1xf64>, tensor<1xf64>, tensor<f64>, tensor<3xf64>) -> (tensor<f64>, tensor<f64>, tensor<4xf64>)
    return %0#0, %0#1, %0#2 : tensor<f64>, tensor<f64>, tensor<4xf64>
  }
  func.func public @layers_0(%arg0: tensor<2xi64>, %arg1: tensor<1xf64>, %arg2: tensor<1xf64>, %arg3: tensor<1xf64>, %arg4: tensor<f64>, %arg5: tensor<3xf64>) -> (tensor<f64>, tensor<f64>, tensor<4xf64>) attributes {diff_method = "parameter-shift", llvm.linkage = #llvm.linkage<internal>, qnode} {
    %false = arith.constant false
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %c0 = arith.constant 0 : index
    %cst = arith.constant 3.000000e-01 : f64
    %cst_0 = stablehlo.constant dense<1.000000e+00> : tensor<f64>
    %c = stablehlo.constant dense<3> : tensor<i64>
    %c_1 = stablehlo.constant dense<1> : tensor<i64>
    %c_2 = stablehlo.constant dense<0> : tensor<i64>
    %c0_i64 = arith.constant 0 : i64
    quantum.device shots(%c0_i64) ["liblightning_qubit_catalyst.so", "LightningSimulator", "{'mcmc': False, 'num_burnin': 0, 'kernel_name': None}"]
    %0 = quantum.alloc( 4) : !quantum.reg
    %1 = quantum.extract %0[ 0] : !quantum.reg -> !quantum.bit
    %2 = quantum.extract %0[ 1] : !quantum.reg -> !quantum.bit
    %3 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i64>) -> tensor<2xi64>
    %4 = stablehlo.compare  NE, %arg0, %3,  SIGNED : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi1>
    %5 = stablehlo.convert %4 : tensor<2xi1>
    %6:2 = quantum.set_basis_state(%5) %1, %2 : (tensor<2xi1>, !quantum.bit, !quantum.bit) -> (!quantum.bit, !quantum.bit)
    quantum.gphase(%cst)
    %7 = quantum.insert %0[ 0], %6#0 : !quantum.reg, !quantum.bit
    %8 = quantum.insert %7[ 1], %6#1 : !quantum.reg, !quantum.bit
    %9 = scf.for %arg6 = %c0 to %c3 step %c1 iter_args(%arg7 = %8) -> (!quantum.reg) {
      %43 = arith.index_cast %arg6 : index to i64
      %from_elements_7 = tensor.from_elements %43 : tensor<i64>
      %44 = stablehlo.compare  LT, %from_elements_7, %c_2,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
      %45 = stablehlo.convert %from_elements_7 : tensor<i64>
      %46 = stablehlo.add %45, %c : tensor<i64>
      %47 = stablehlo.select %44, %46, %from_elements_7 : tensor<i1>, tensor<i64>
      %48 = stablehlo.dynamic_slice %arg5, %47, sizes = [1] : (tensor<3xf64>, tensor<i64>) -> tensor<1xf64>
      %49 = stablehlo.reshape %48 : (tensor<1xf64>) -> tensor<f64>
      %50 = quantum.extract %arg7[%43] : !quantum.reg -> !quantum.bit
      %extracted_8 = tensor.extract %49[] : tensor<f64>
      %out_qubits_9 = quantum.custom "RY"(%extracted_8) %50 : !quantum.bit
      %51 = stablehlo.add %from_elements_7, %c_1 : tensor<i64>
      %52 = func.call @remainder_0(%51, %c) : (tensor<i64>, tensor<i64>) -> tensor<i64>
      %extracted_10 = tensor.extract %52[] : tensor<i64>
      %53 = quantum.extract %arg7[%extracted_10] : !quantum.reg -> !quantum.bit
      %out_qubits_11:2 = quantum.custom "CNOT"() %out_qubits_9, %53 : !quantum.bit, !quantum.bit
      %54 = quantum.insert %arg7[%43], %out_qubits_11#0 : !quantum.reg, !quantum.bit
      %extracted_12 = tensor.extract %52[] : tensor<i64>
      %55 = quantum.insert %54[%extracted_12], %out_qubits_11#1 : !quantum.reg, !quantum.bit
      scf.yield %55 : !quantum.reg
    }
    %10 = catalyst.list_init : <f64>
    %11 = catalyst.list_init : <i64>
    %12 = stablehlo.dot_general %arg5, %arg5, contracting_dims = [0] x [0], precision = [DEFAULT, DEFAULT] : (tensor<3xf64>, tensor<3xf64>) -> tensor<f64>
    %13 = stablehlo.sine %arg4 : tensor<f64>
    %14 = stablehlo.convert %13 : tensor<f64>
    %15 = stablehlo.add %14, %12 : tensor<f64>
    %extracted = tensor.extract %15[] : tensor<f64>
    catalyst.list_push %extracted, %10 : <f64>
    %extracted_3 = tensor.extract %arg4[] : tensor<f64>
    catalyst.list_push %extracted_3, %10 : <f64>
    %16 = quantum.extract %9[ 2] : !quantum.reg -> !quantum.bit
    %17 = quantum.extract %9[ 0] : !quantum.reg -> !quantum.bit
    %18 = catalyst.list_pop %10 : <f64>
    %out_qubits:2 = quantum.custom "CRY"(%18) %17, %16 adj : !quantum.bit, !quantum.bit
    %19 = quantum.insert %9[ 2], %out_qubits#1 : !quantum.reg, !quantum.bit
    %20 = catalyst.list_pop %10 : <f64>
    %out_qubits_4 = quantum.custom "RX"(%20) %out_qubits#0 adj : !quantum.bit
    %21 = quantum.insert %19[ 0], %out_qubits_4 : !quantum.reg, !quantum.bit
    catalyst.list_dealloc %10 : <f64>
    catalyst.list_dealloc %11 : <i64>
    %22 = quantum.extract %21[ 1] : !quantum.reg -> !quantum.bit
    %23 = quantum.extract %21[ 2] : !quantum.reg -> !quantum.bit
    %out_qubits_5, %out_ctrl_qubits = quantum.custom "S"() %22 ctrls(%23) ctrlvals(%false) : !quantum.bit ctrls !quantum.bit
    %24 = quantum.extract %21[ 0] : !quantum.reg -> !quantum.bit
    %25 = quantum.namedobs %24[ PauliZ] : !quantum.obs
    %26 = quantum.hamiltonian(%arg1 : tensor<1xf64>) %25 : !quantum.obs
    %27 = quantum.namedobs %out_qubits_5[ PauliX] : !quantum.obs
    %28 = quantum.namedobs %out_ctrl_qubits[ PauliY] : !quantum.obs
    %29 = quantum.tensor %27, %28 : !quantum.obs
    %30 = quantum.hamiltonian(%arg2 : tensor<1xf64>) %29 : !quantum.obs
    %31 = quantum.namedobs %24[ PauliX] : !quantum.obs
    %32 = quantum.hamiltonian(%arg3 : tensor<1xf64>) %31 : !quantum.obs
    %33 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f64>) -> tensor<3xf64>
    %34 = quantum.hamiltonian(%33 : tensor<3xf64>) %26, %30, %32 : !quantum.obs
    %35 = quantum.expval %34 : f64
    %from_elements = tensor.from_elements %35 : tensor<f64>
    %36 = quantum.namedobs %out_qubits_5[ PauliZ] : !quantum.obs
    %37 = quantum.var %36 : f64
    %from_elements_6 = tensor.from_elements %37 : tensor<f64>
    %38 = quantum.compbasis qubits %out_ctrl_qubits, %24 : !quantum.obs
    %39 = quantum.probs %38 : tensor<4xf64>
    %40 = quantum.insert %21[ 1], %out_qubits_5 : !quantum.reg, !quantum.bit
    %41 = quantum.insert %40[ 2], %out_ctrl_qubits : !quantum.reg, !quantum.bit
    %42 = quantum.insert %41[ 0], %24 : !quantum.reg, !quantum.bit
    quantum.dealloc %42 : !quantum.reg
    quantum.device_release
    return %from_elements, %from_elements_6, %39 : tensor<f64>, tensor<f64>, tensor<4xf64>
  }
  func.func private @remainder_0(%arg0: tensor<i64>, %arg1: tensor<i64>) -> tensor<i64> attributes {llvm.linkage = #llvm.linkage<internal>} {
    %c = stablehlo.constant dense<1> : tensor<i64>
    %c_0 = stablehlo.constant dense<0> : tensor<i64>
    %0 = stablehlo.compare  EQ, %arg1, %c_0,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %1 = call @_where_0(%0, %c, %arg1) : (tensor<i1>, tensor<i64>, tensor<i64>) -> tensor<i64>
    %2 = stablehlo.remainder %arg0, %1 : tensor<i64>
    %3 = stablehlo.compare  NE, %2, %c_0,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %4 = stablehlo.compare  LT, %2, %c_0,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %5 = stablehlo.compare  LT, %1, %c_0,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %6 = stablehlo.compare  NE, %4, %5,  UNSIGNED : (tensor<i1>, tensor<i1>) -> tensor<i1>
    %7 = stablehlo.and %6, %3 : tensor<i1>
    %8 = stablehlo.add %2, %1 : tensor<i64>
    %9 = stablehlo.select %7, %8, %2 : tensor<i1>, tensor<i64>
    return %9 : tensor<i64>
  }
  func.func private @_where_0(%arg0: tensor<i1>, %arg1: tensor<i64>, %arg2: tensor<i64>) -> tensor<i64> attributes {llvm.linkage = #llvm.linkage<internal>} {
    %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<i1>, tensor<i64>
    return %0 : tensor<i64>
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
