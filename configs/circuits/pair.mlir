module @pair {
  func.func public @jit_pair(%theta: tensor<f64>) -> (tensor<f64>, tensor<f64>, tensor<4xf64>) attributes {llvm.emit_c_interface} {
    %quantum_kernel3A:3 = catalyst.launch_kernel @module_pair::@pair(%theta) : (tensor<f64>) -> (tensor<f64>, tensor<f64>, tensor<4xf64>)
    return %quantum_kernel3A#0, %quantum_kernel3A#1, %quantum_kernel3A#2 : tensor<f64>, tensor<f64>, tensor<4xf64>
  }
  module @module_pair {
    module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%quantum_kernel3A: !transform.op<"builtin.module">) {
        transform.yield 
      }
    }
    func.func public @pair(%arg0: tensor<f64>) -> (tensor<f64>, tensor<f64>, tensor<4xf64>) attributes {diff_method = "parameter-shift", llvm.linkage = #llvm.linkage<internal>, quantum.node} {
      %device_init3A = arith.constant 0 : i64
      quantum.device shots(%device_init3A) ["liblightning_qubit_catalyst.so", "LightningSimulator", "{'mcmc': False, 'num_burnin': 0, 'kernel_name': None}"]
      %qalloc3A = quantum.alloc( 2) : !quantum.reg
      %qextract3A = quantum.extract %qalloc3A[ 0] : !quantum.reg -> !quantum.bit
      %qinst3A = tensor.extract %arg0[] : tensor<f64>
      %qinst3A_0 = quantum.custom "RY"(%qinst3A) %qextract3A : !quantum.bit
      %qextract3A_1 = quantum.extract %qalloc3A[ 1] : !quantum.reg -> !quantum.bit
      %qinst3A_2:2 = quantum.custom "CNOT"() %qinst3A_0, %qextract3A_1 : !quantum.bit, !quantum.bit
      %namedobs3A = quantum.namedobs %qinst3A_2#0[ PauliZ] : !quantum.obs
      %expval3A = quantum.expval %namedobs3A : f64
      %expval3A_3 = tensor.from_elements %expval3A : tensor<f64>
      %namedobs3A_4 = quantum.namedobs %qinst3A_2#0[ PauliX] : !quantum.obs
      %namedobs3A_5 = quantum.namedobs %qinst3A_2#1[ PauliX] : !quantum.obs
      %tensorobs3A = quantum.tensor %namedobs3A_4, %namedobs3A_5 : !quantum.obs
      %expval3A_6 = quantum.expval %tensorobs3A : f64
      %expval3A_7 = tensor.from_elements %expval3A_6 : tensor<f64>
      %compbasis3A = quantum.compbasis qubits %qinst3A_2#0, %qinst3A_2#1 : !quantum.obs
      %probs3A = quantum.probs %compbasis3A : tensor<4xf64>
      %qinsert3A = quantum.insert %qalloc3A[ 0], %qinst3A_2#0 : !quantum.reg, !quantum.bit
      %qinsert3A_8 = quantum.insert %qinsert3A[ 1], %qinst3A_2#1 : !quantum.reg, !quantum.bit
      quantum.dealloc %qinsert3A_8 : !quantum.reg
      quantum.device_release
      return %expval3A_3, %expval3A_7, %probs3A : tensor<f64>, tensor<f64>, tensor<4xf64>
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
