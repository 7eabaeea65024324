module @postselected {
  func.func public @jit_postselected() -> tensor<f64> attributes {llvm.emit_c_interface} {
    %c = stablehlo.constant dense<true> : tensor<1x1xi1>
    %c_0 = stablehlo.constant dense<false> : tensor<1x1xi1>
    %0 = call @one_shot_wrapper(%c, %c_0) : (tensor<1x1xi1>, tensor<1x1xi1>) -> tensor<f64>
    return %0 : tensor<f64>
  }
  func.func private @one_shot_wrapper(%arg0: tensor<1x1xi1>, %arg1: tensor<1x1xi1>) -> tensor<f64> attributes {llvm.linkage = #llvm.linkage<internal>} {
    %c1 = arith.constant 1 : index
    %c10 = arith.constant 10 : index
    %c0 = arith.constant 0 : index
    %c = stablehlo.constant dense<true> : tensor<i1>
    %c_0 = stablehlo.constant dense<10> : tensor<i64>
    %c_1 = stablehlo.constant dense<false> : tensor<i1>
    %c_2 = stablehlo.constant dense<0> : tensor<i64>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f64>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f64>) -> tensor<10xf64>
    %1 = call @_take(%0, %c_2) : (tensor<10xf64>, tensor<i64>) -> tensor<f64>
    %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f64>) -> tensor<10xf64>
    %3 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i1>) -> tensor<10xi1>
    %4:2 = scf.for %arg2 = %c0 to %c10 step %c1 iter_args(%arg3 = %2, %arg4 = %3) -> (tensor<10xf64>, tensor<10xi1>) {
      %22 = arith.index_cast %arg2 : index to i64
      %from_elements = tensor.from_elements %22 : tensor<i64>
      %23 = func.call @_take_0(%0, %from_elements) : (tensor<10xf64>, tensor<i64>) -> tensor<f64>
      %24:2 = catalyst.launch_kernel @module_postselected::@postselected() : () -> (tensor<f64>, tensor<i1>)
      %25 = stablehlo.compare  LT, %from_elements, %c_2,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
      %26 = stablehlo.add %from_elements, %c_0 : tensor<i64>
      %27 = stablehlo.select %25, %26, %from_elements : tensor<i1>, tensor<i64>
      %28 = stablehlo.convert %27 : (tensor<i64>) -> tensor<i32>
      %29 = stablehlo.broadcast_in_dim %28, dims = [] : (tensor<i32>) -> tensor<1xi32>
      %30 = "stablehlo.scatter"(%arg3, %29, %24#0) <{indices_are_sorted = true, scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0]>, unique_indices = true}> ({
      ^bb0(%arg5: tensor<f64>, %arg6: tensor<f64>):
        stablehlo.return %arg6 : tensor<f64>
      }) : (tensor<10xf64>, tensor<1xi32>, tensor<f64>) -> tensor<10xf64>
      %31 = stablehlo.compare  LT, %from_elements, %c_2,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
      %32 = stablehlo.add %from_elements, %c_0 : tensor<i64>
      %33 = stablehlo.select %31, %32, %from_elements : tensor<i1>, tensor<i64>
      %34 = stablehlo.convert %33 : (tensor<i64>) -> tensor<i32>
      %35 = stablehlo.broadcast_in_dim %34, dims = [] : (tensor<i32>) -> tensor<1xi32>
      %36 = "stablehlo.scatter"(%arg4, %35, %24#1) <{indices_are_sorted = true, scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0]>, unique_indices = true}> ({
      ^bb0(%arg5: tensor<i1>, %arg6: tensor<i1>):
        stablehlo.return %arg6 : tensor<i1>
      }) : (tensor<10xi1>, tensor<1xi32>, tensor<i1>) -> tensor<10xi1>
      scf.yield %30, %36 : tensor<10xf64>, tensor<10xi1>
    }
    %5 = call @atleast_2d(%4#1) : (tensor<10xi1>) -> tensor<10x1x1xi1>
    %6 = stablehlo.reshape %5 : (tensor<10x1x1xi1>) -> tensor<10x1xi1>
    call @atleast_1d(%6) : (tensor<10x1xi1>) -> ()
    %7 = stablehlo.broadcast_in_dim %arg0, dims = [0, 1] : (tensor<1x1xi1>) -> tensor<10x1xi1>
    %8 = stablehlo.and %6, %7 : tensor<10x1xi1>
    %9 = stablehlo.broadcast_in_dim %arg1, dims = [0, 1] : (tensor<1x1xi1>) -> tensor<10x1xi1>
    %10 = stablehlo.compare  EQ, %8, %9,  UNSIGNED : (tensor<10x1xi1>, tensor<10x1xi1>) -> tensor<10x1xi1>
    %11 = stablehlo.reduce(%10 init: %c) applies stablehlo.and across dimensions = [1] : (tensor<10x1xi1>, tensor<i1>) -> tensor<10xi1>
    %12 = stablehlo.broadcast_in_dim %4#0, dims = [0] : (tensor<10xf64>) -> tensor<10x1xf64>
    %13 = stablehlo.reshape %12 : (tensor<10x1xf64>) -> tensor<10xf64>
    %14 = stablehlo.convert %11 : (tensor<10xi1>) -> tensor<10xf64>
    %15 = stablehlo.multiply %13, %14 : tensor<10xf64>
    %16 = stablehlo.reduce(%15 init: %cst) applies stablehlo.add across dimensions = [0] : (tensor<10xf64>, tensor<f64>) -> tensor<f64>
    %17 = stablehlo.convert %11 : (tensor<10xi1>) -> tensor<10xi32>
    %18 = stablehlo.convert %17 : (tensor<10xi32>) -> tensor<10xi64>
    %19 = stablehlo.reduce(%18 init: %c_2) applies stablehlo.add across dimensions = [0] : (tensor<10xi64>, tensor<i64>) -> tensor<i64>
    %20 = stablehlo.convert %19 : (tensor<i64>) -> tensor<f64>
    %21 = stablehlo.divide %16, %20 : tensor<f64>
    return %21 : tensor<f64>
  }
  func.func private @_take(%arg0: tensor<10xf64>, %arg1: tensor<i64>) -> tensor<f64> attributes {llvm.linkage = #llvm.linkage<internal>} {
    %cst = stablehlo.constant dense<0x7FF8000000000000> : tensor<f64>
    %c = stablehlo.constant dense<true> : tensor<i1>
    %c_0 = stablehlo.constant dense<9> : tensor<1xi64>
    %c_1 = stablehlo.constant dense<10> : tensor<i64>
    %c_2 = stablehlo.constant dense<0> : tensor<i64>
    %0 = stablehlo.compare  LT, %arg1, %c_2,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %1 = stablehlo.add %arg1, %c_1 : tensor<i64>
    %2 = call @_where(%0, %1, %arg1) : (tensor<i1>, tensor<i64>, tensor<i64>) -> tensor<i64>
    %3 = stablehlo.broadcast_in_dim %2, dims = [] : (tensor<i64>) -> tensor<1xi64>
    %4 = stablehlo.convert %3 : tensor<1xi64>
    %5 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i64>) -> tensor<1xi64>
    %6 = stablehlo.compare  GE, %4, %5,  SIGNED : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi1>
    %7 = stablehlo.compare  LE, %4, %c_0,  SIGNED : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi1>
    %8 = stablehlo.and %6, %7 : tensor<1xi1>
    %9 = stablehlo.reduce(%8 init: %c) applies stablehlo.and across dimensions = [0] : (tensor<1xi1>, tensor<i1>) -> tensor<i1>
    %10 = "stablehlo.gather"(%arg0, %4) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0]>, indices_are_sorted = false, slice_sizes = array<i64: 1>}> : (tensor<10xf64>, tensor<1xi64>) -> tensor<f64>
    %11 = stablehlo.select %9, %10, %cst : tensor<i1>, tensor<f64>
    return %11 : tensor<f64>
  }
  func.func private @_where(%arg0: tensor<i1>, %arg1: tensor<i64>, %arg2: tensor<i64>) -> tensor<i64> attributes {llvm.linkage = #llvm.linkage<internal>} {
    %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<i1>, tensor<i64>
    return %0 : tensor<i64>
  }
  func.func private @_take_0(%arg0: tensor<10xf64>, %arg1: tensor<i64>) -> tensor<f64> attributes {llvm.linkage = #llvm.linkage<internal>} {
    %cst = stablehlo.constant dense<0x7FF8000000000000> : tensor<f64>
    %c = stablehlo.constant dense<true> : tensor<i1>
    %c_0 = stablehlo.constant dense<9> : tensor<1xi64>
    %c_1 = stablehlo.constant dense<10> : tensor<i64>
    %c_2 = stablehlo.constant dense<0> : tensor<i64>
    %0 = stablehlo.compare  LT, %arg1, %c_2,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %1 = stablehlo.add %arg1, %c_1 : tensor<i64>
    %2 = call @_where(%0, %1, %arg1) : (tensor<i1>, tensor<i64>, tensor<i64>) -> tensor<i64>
    %3 = stablehlo.broadcast_in_dim %2, dims = [] : (tensor<i64>) -> tensor<1xi64>
    %4 = stablehlo.convert %3 : tensor<1xi64>
    %5 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i64>) -> tensor<1xi64>
    %6 = stablehlo.compare  GE, %4, %5,  SIGNED : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi1>
    %7 = stablehlo.compare  LE, %4, %c_0,  SIGNED : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi1>
    %8 = stablehlo.and %6, %7 : tensor<1xi1>
    %9 = stablehlo.reduce(%8 init: %c) applies stablehlo.and across dimensions = [0] : (tensor<1xi1>, tensor<i1>) -> tensor<i1>
    %10 = "stablehlo.gather"(%arg0, %4) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0]>, indices_are_sorted = false, slice_sizes = array<i64: 1>}> : (tensor<10xf64>, tensor<1xi64>) -> tensor<f64>
    %11 = stablehlo.select %9, %10, %cst : tensor<i1>, tensor<f64>
    return %11 : tensor<f64>
  }
  module @module_postselected {
    module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%arg0: !transform.op<"builtin.module">) {
        transform.yield 
      }
    }
    func.func public @postselected() -> (tensor<f64>, tensor<i1>) attributes {diff_method = "adjoint", llvm.linkage = #llvm.linkage<internal>, quantum.node} {
      %c1_i64 = arith.constant 1 : i64
      quantum.device shots(%c1_i64) ["liblightning_qubit_catalyst.so", "LightningSimulator", "{'mcmc': False, 'num_burnin': 0, 'kernel_name': None}"]
      %0 = quantum.alloc( 2) : !quantum.reg
      %1 = quantum.extract %0[ 0] : !quantum.reg -> !quantum.bit
      %out_qubits = quantum.custom "Hadamard"() %1 : !quantum.bit
      %mres, %out_qubit = quantum.measure %out_qubits : i1, !quantum.bit
      %from_elements = tensor.from_elements %mres : tensor<i1>
      %2 = quantum.namedobs %out_qubit[ PauliZ] : !quantum.obs
      %3 = quantum.expval %2 : f64
      %from_elements_0 = tensor.from_elements %3 : tensor<f64>
      %4 = quantum.insert %0[ 0], %out_qubit : !quantum.reg, !quantum.bit
      quantum.dealloc %4 : !quantum.reg
      quantum.device_release
      return %from_elements_0, %from_elements : tensor<f64>, tensor<i1>
    }
  }
  func.func private @atleast_2d(%arg0: tensor<10xi1>) -> tensor<10x1x1xi1> attributes {llvm.linkage = #llvm.linkage<internal>} {
    %0 = stablehlo.broadcast_in_dim %arg0, dims = [0] : (tensor<10xi1>) -> tensor<10x1x1xi1>
    return %0 : tensor<10x1x1xi1>
  }
  func.func private @atleast_1d(%arg0: tensor<10x1xi1>) attributes {llvm.linkage = #llvm.linkage<internal>} {
    return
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
