module @layers {
  func.func public @jit_layers(%arg0: tensor<f64>, %arg1: tensor<3xf64>) -> (tensor<f64>, tensor<f64>, tensor<4xf64>) attributes {llvm.emit_c_interface} {
    %c = stablehlo.constant dense<[1, 0]> : tensor<2xi64>
    %cst = stablehlo.constant dense<5.000000e-01> : tensor<1xf64>
    %cst_0 = stablehlo.constant dense<-1.000000e+00> : tensor<1xf64>
    %cst_1 = stablehlo.constant dense<3.000000e-01> : tensor<1xf64>
    %0:3 = catalyst.launch_kernel @module_layers::@layers(%c, %cst, %cst_0, %cst_1, %arg0, %arg1) : (tensor<2xi64>, tensor<1xf64>, tensor<1xf64>, tensor<1xf64>, tensor<f64>, tensor<3xf64>) -> (tensor<f64>, tensor<f64>, tensor<4xf64>)
    return %0#0, %0#1, %0#2 : tensor<f64>, tensor<f64>, tensor<4xf64>
  }
  module @module_layers {
    module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%arg0: !transform.op<"builtin.module">) {
        transform.yield 
      }
    }
    func.func public @layers(%arg0: tensor<2xi64>, %arg1: tensor<1xf64>, %arg2: tensor<1xf64>, %arg3: tensor<1xf64>, %arg4: tensor<f64>, %arg5: tensor<3xf64>) -> (tensor<f64>, tensor<f64>, tensor<4xf64>) attributes {diff_method = "parameter-shift", llvm.linkage = #llvm.linkage<internal>, quantum.node} {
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
        %32 = arith.index_cast %arg6 : index to i64
        %from_elements_4 = tensor.from_elements %32 : tensor<i64>
        %33 = stablehlo.compare  LT, %from_elements_4, %c_2,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
        %34 = stablehlo.convert %from_elements_4 : tensor<i64>
        %35 = stablehlo.add %34, %c : tensor<i64>
        %36 = stablehlo.select %33, %35, %from_elements_4 : tensor<i1>, tensor<i64>
        %37 = stablehlo.dynamic_slice %arg5, %36, sizes = [1] : (tensor<3xf64>, tensor<i64>) -> tensor<1xf64>
        %38 = stablehlo.reshape %37 : (tensor<1xf64>) -> tensor<f64>
        %39 = quantum.extract %arg7[%32] : !quantum.reg -> !quantum.bit
        %extracted = tensor.extract %38[] : tensor<f64>
        %out_qubits_5 = quantum.custom "RY"(%extracted) %39 : !quantum.bit
        %40 = stablehlo.add %from_elements_4, %c_1 : tensor<i64>
        %41 = func.call @remainder(%40, %c) : (tensor<i64>, tensor<i64>) -> tensor<i64>
        %extracted_6 = tensor.extract %41[] : tensor<i64>
        %42 = quantum.extract %arg7[%extracted_6] : !quantum.reg -> !quantum.bit
        %out_qubits_7:2 = quantum.custom "CNOT"() %out_qubits_5, %42 : !quantum.bit, !quantum.bit
        %43 = quantum.insert %arg7[%32], %out_qubits_7#0 : !quantum.reg, !quantum.bit
        %extracted_8 = tensor.extract %41[] : tensor<i64>
        %44 = quantum.insert %43[%extracted_8], %out_qubits_7#1 : !quantum.reg, !quantum.bit
        scf.yield %44 : !quantum.reg
      }
      %10 = quantum.adjoint(%9) : !quantum.reg {
      ^bb0(%arg6: !quantum.reg):
        %32 = stablehlo.dot_general %arg5, %arg5, contracting_dims = [0] x [0], precision = [DEFAULT, DEFAULT] : (tensor<3xf64>, tensor<3xf64>) -> tensor<f64>
        %33 = stablehlo.sine %arg4 : tensor<f64>
        %34 = stablehlo.convert %33 : tensor<f64>
        %35 = stablehlo.add %34, %32 : tensor<f64>
        %36 = quantum.extract %arg6[ 0] : !quantum.reg -> !quantum.bit
        %extracted = tensor.extract %35[] : tensor<f64>
        %out_qubits_4 = quantum.custom "RX"(%extracted) %36 : !quantum.bit
        %37 = quantum.extract %arg6[ 2] : !quantum.reg -> !quantum.bit
        %extracted_5 = tensor.extract %arg4[] : tensor<f64>
        %out_qubits_6:2 = quantum.custom "CRY"(%extracted_5) %out_qubits_4, %37 : !quantum.bit, !quantum.bit
        %38 = quantum.insert %arg6[ 0], %out_qubits_6#0 : !quantum.reg, !quantum.bit
        %39 = quantum.insert %38[ 2], %out_qubits_6#1 : !quantum.reg, !quantum.bit
        quantum.yield %39 : !quantum.reg
      }
      %11 = quantum.extract %10[ 1] : !quantum.reg -> !quantum.bit
      %12 = quantum.extract %10[ 2] : !quantum.reg -> !quantum.bit
      %out_qubits, %out_ctrl_qubits = quantum.custom "S"() %11 ctrls(%12) ctrlvals(%false) : !quantum.bit ctrls !quantum.bit
      %13 = quantum.extract %10[ 0] : !quantum.reg -> !quantum.bit
      %14 = quantum.namedobs %13[ PauliZ] : !quantum.obs
      %15 = quantum.hamiltonian(%arg1 : tensor<1xf64>) %14 : !quantum.obs
      %16 = quantum.namedobs %out_qubits[ PauliX] : !quantum.obs
      %17 = quantum.namedobs %out_ctrl_qubits[ PauliY] : !quantum.obs
      %18 = quantum.tensor %16, %17 : !quantum.obs
      %19 = quantum.hamiltonian(%arg2 : tensor<1xf64>) %18 : !quantum.obs
      %20 = quantum.namedobs %13[ PauliX] : !quantum.obs
      %21 = quantum.hamiltonian(%arg3 : tensor<1xf64>) %20 : !quantum.obs
      %22 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f64>) -> tensor<3xf64>
      %23 = quantum.hamiltonian(%22 : tensor<3xf64>) %15, %19, %21 : !quantum.obs
      %24 = quantum.expval %23 : f64
      %from_elements = tensor.from_elements %24 : tensor<f64>
      %25 = quantum.namedobs %out_qubits[ PauliZ] : !quantum.obs
      %26 = quantum.var %25 : f64
      %from_elements_3 = tensor.from_elements %26 : tensor<f64>
      %27 = quantum.compbasis qubits %out_ctrl_qubits, %13 : !quantum.obs
      %28 = quantum.probs %27 : tensor<4xf64>
      %29 = quantum.insert %10[ 1], %out_qubits : !quantum.reg, !quantum.bit
      %30 = quantum.insert %29[ 2], %out_ctrl_qubits : !quantum.reg, !quantum.bit
      %31 = quantum.insert %30[ 0], %13 : !quantum.reg, !quantum.bit
      quantum.dealloc %31 : !quantum.reg
      quantum.device_release
      return %from_elements, %from_elements_3, %28 : tensor<f64>, tensor<f64>, tensor<4xf64>
    }
    func.func private @remainder(%arg0: tensor<i64>, %arg1: tensor<i64>) -> tensor<i64> attributes {llvm.linkage = #llvm.linkage<internal>} {
      %c = stablehlo.constant dense<1> : tensor<i64>
      %c_0 = stablehlo.constant dense<0> : tensor<i64>
      %0 = stablehlo.compare  EQ, %arg1, %c_0,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
      %1 = call @_where(%0, %c, %arg1) : (tensor<i1>, tensor<i64>, tensor<i64>) -> tensor<i64>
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
    func.func private @_where(%arg0: tensor<i1>, %arg1: tensor<i64>, %arg2: tensor<i64>) -> tensor<i64> attributes {llvm.linkage = #llvm.linkage<internal>} {
      %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<i1>, tensor<i64>
      return %0 : tensor<i64>
    }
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
