module @f {
  func.func public @jit_f(%arg0: tensor<f64>) -> (tensor<10x2xi64>, tensor<4xi64>, tensor<4xi64>) attributes {llvm.emit_c_interface} {
    %c = stablehlo.constant dense<false> : tensor<1x1xi1>
    %0:3 = call @one_shot_wrapper(%c, %c, %arg0) : (tensor<1x1xi1>, tensor<1x1xi1>, tensor<f64>) -> (tensor<10x2xi64>, tensor<4xi64>, tensor<4xi64>)
    return %0#0, %0#1, %0#2 : tensor<10x2xi64>, tensor<4xi64>, tensor<4xi64>
  }
  func.func private @one_shot_wrapper(%arg0: tensor<1x1xi1>, %arg1: tensor<1x1xi1>, %arg2: tensor<f64>) -> (tensor<10x2xi64>, tensor<4xi64>, tensor<4xi64>) attributes {llvm.linkage = #llvm.linkage<internal>} {
    %c1 = arith.constant 1 : index
    %c10 = arith.constant 10 : index
    %c0 = arith.constant 0 : index
    %c = stablehlo.constant dense<-2147483648> : tensor<i64>
    %c_0 = stablehlo.constant dense<true> : tensor<i1>
    %c_1 = stablehlo.constant dense<10> : tensor<i64>
    %c_2 = stablehlo.constant dense<false> : tensor<i1>
    %c_3 = stablehlo.constant dense<0> : tensor<i64>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f64>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f64>) -> tensor<10xf64>
    %1 = call @_take(%0, %c_3) : (tensor<10xf64>, tensor<i64>) -> tensor<f64>
    %2 = stablehlo.broadcast_in_dim %c_3, dims = [] : (tensor<i64>) -> tensor<10x1x2xi64>
    %3 = stablehlo.broadcast_in_dim %c_3, dims = [] : (tensor<i64>) -> tensor<10x4xi64>
    %4 = stablehlo.broadcast_in_dim %c_3, dims = [] : (tensor<i64>) -> tensor<10x4xi64>
    %5 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i1>) -> tensor<10xi1>
    %6:4 = scf.for %arg3 = %c0 to %c10 step %c1 iter_args(%arg4 = %2, %arg5 = %3, %arg6 = %4, %arg7 = %5) -> (tensor<10x1x2xi64>, tensor<10x4xi64>, tensor<10x4xi64>, tensor<10xi1>) {
      %24 = arith.index_cast %arg3 : index to i64
      %from_elements = tensor.from_elements %24 : tensor<i64>
      %25 = func.call @_take_0(%0, %from_elements) : (tensor<10xf64>, tensor<i64>) -> tensor<f64>
      %26:4 = catalyst.launch_kernel @module_f::@f(%arg2) : (tensor<f64>) -> (tensor<1x2xi64>, tensor<4xi64>, tensor<4xi64>, tensor<i1>)
      %27 = stablehlo.compare  LT, %from_elements, %c_3,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
      %28 = stablehlo.add %from_elements, %c_1 : tensor<i64>
      %29 = stablehlo.select %27, %28, %from_elements : tensor<i1>, tensor<i64>
      %30 = stablehlo.convert %29 : (tensor<i64>) -> tensor<i32>
      %31 = stablehlo.broadcast_in_dim %30, dims = [] : (tensor<i32>) -> tensor<1xi32>
      %32 = "stablehlo.scatter"(%arg4, %31, %26#0) <{indices_are_sorted = true, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0, 1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0]>, unique_indices = true}> ({
      ^bb0(%arg8: tensor<i64>, %arg9: tensor<i64>):
        stablehlo.return %arg9 : tensor<i64>
      }) : (tensor<10x1x2xi64>, tensor<1xi32>, tensor<1x2xi64>) -> tensor<10x1x2xi64>
      %33 = stablehlo.compare  LT, %from_elements, %c_3,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
      %34 = stablehlo.add %from_elements, %c_1 : tensor<i64>
      %35 = stablehlo.select %33, %34, %from_elements : tensor<i1>, tensor<i64>
      %36 = stablehlo.convert %35 : (tensor<i64>) -> tensor<i32>
      %37 = stablehlo.broadcast_in_dim %36, dims = [] : (tensor<i32>) -> tensor<1xi32>
      %38 = "stablehlo.scatter"(%arg5, %37, %26#1) <{indices_are_sorted = true, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0]>, unique_indices = true}> ({
      ^bb0(%arg8: tensor<i64>, %arg9: tensor<i64>):
        stablehlo.return %arg9 : tensor<i64>
      }) : (tensor<10x4xi64>, tensor<1xi32>, tensor<4xi64>) -> tensor<10x4xi64>
      %39 = stablehlo.compare  LT, %from_elements, %c_3,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
      %40 = stablehlo.add %from_elements, %c_1 : tensor<i64>
      %41 = stablehlo.select %39, %40, %from_elements : tensor<i1>, tensor<i64>
      %42 = stablehlo.convert %41 : (tensor<i64>) -> tensor<i32>
      %43 = stablehlo.broadcast_in_dim %42, dims = [] : (tensor<i32>) -> tensor<1xi32>
      %44 = "stablehlo.scatter"(%arg6, %43, %26#2) <{indices_are_sorted = true, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0]>, unique_indices = true}> ({
      ^bb0(%arg8: tensor<i64>, %arg9: tensor<i64>):
        stablehlo.return %arg9 : tensor<i64>
      }) : (tensor<10x4xi64>, tensor<1xi32>, tensor<4xi64>) -> tensor<10x4xi64>
      %45 = stablehlo.compare  LT, %from_elements, %c_3,  SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
      %46 = stablehlo.add %from_elements, %c_1 : tensor<i64>
      %47 = stablehlo.select %45, %46, %from_elements : tensor<i1>, tensor<i64>
      %48 = stablehlo.convert %47 : (tensor<i64>) -> tensor<i32>
      %49 = stablehlo.broadcast_in_dim %48, dims = [] : (tensor<i32>) -> tensor<1xi32>
      %50 = "stablehlo.scatter"(%arg7, %49, %26#3) <{indices_are_sorted = true, scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0]>, unique_indices = true}> ({
      ^bb0(%arg8: tensor<i1>, %arg9: tensor<i1>):
        stablehlo.return %arg9 : tensor<i1>
      }) : (tensor<10xi1>, tensor<1xi32>, tensor<i1>) -> tensor<10xi1>
      scf.yield %32, %38, %44, %50 : tensor<10x1x2xi64>, tensor<10x4xi64>, tensor<10x4xi64>, tensor<10xi1>
    }
    %7 = call @atleast_2d(%6#3) : (tensor<10xi1>) -> tensor<10x1x1xi1>
    %8 = stablehlo.reshape %7 : (tensor<10x1x1xi1>) -> tensor<10x1xi1>
    call @atleast_1d(%8) : (tensor<10x1xi1>) -> ()
    %9 = stablehlo.broadcast_in_dim %arg0, dims = [0, 1] : (tensor<1x1xi1>) -> tensor<10x1xi1>
    %10 = stablehlo.and %8, %9 : tensor<10x1xi1>
    %11 = stablehlo.broadcast_in_dim %arg1, dims = [0, 1] : (tensor<1x1xi1>) -> tensor<10x1xi1>
    %12 = stablehlo.compare  EQ, %10, %11,  UNSIGNED : (tensor<10x1xi1>, tensor<10x1xi1>) -> tensor<10x1xi1>
    %13 = stablehlo.reduce(%12 init: %c_0) applies stablehlo.and across dimensions = [1] : (tensor<10x1xi1>, tensor<i1>) -> tensor<10xi1>
    %14 = stablehlo.reshape %6#0 : (tensor<10x1x2xi64>) -> tensor<10x2xi64>
    %15 = stablehlo.reshape %13 : (tensor<10xi1>) -> tensor<10x1xi1>
    %16 = call @_where_1(%15, %14, %c) : (tensor<10x1xi1>, tensor<10x2xi64>, tensor<i64>) -> tensor<10x2xi64>
    %17 = stablehlo.slice %6#1 [0:1, 0:4] : (tensor<10x4xi64>) -> tensor<1x4xi64>
    %18 = stablehlo.reshape %17 : (tensor<1x4xi64>) -> tensor<4xi64>
    %19 = stablehlo.reshape %13 : (tensor<10xi1>) -> tensor<10x1xi1>
    %20 = stablehlo.convert %19 : (tensor<10x1xi1>) -> tensor<10x1xi64>
    %21 = stablehlo.broadcast_in_dim %20, dims = [0, 1] : (tensor<10x1xi64>) -> tensor<10x4xi64>
    %22 = stablehlo.multiply %6#2, %21 : tensor<10x4xi64>
    %23 = stablehlo.reduce(%22 init: %c_3) applies stablehlo.add across dimensions = [0] : (tensor<10x4xi64>, tensor<i64>) -> tensor<4xi64>
    return %16, %18, %23 : tensor<10x2xi64>, tensor<4xi64>, tensor<4xi64>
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
  module @module_f {
    module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%arg0: !transform.op<"builtin.module">) {
        transform.yield 
      }
    }
    func.func public @f(%arg0: tensor<f64>) -> (tensor<1x2xi64>, tensor<4xi64>, tensor<4xi64>, tensor<i1>) attributes {diff_method = "parameter-shift", llvm.linkage = #llvm.linkage<internal>, quantum.node} {
      %cst = arith.constant 1.000000e+00 : f64
      %cst_0 = stablehlo.constant dense<2.000000e+00> : tensor<f64>
      %c1_i64 = arith.constant 1 : i64
      quantum.device shots(%c1_i64) ["liblightning_qubit_catalyst.so", "LightningSimulator", "{'mcmc': False, 'num_burnin': 0, 'kernel_name': None}"]
      %0 = quantum.alloc( 4) : !quantum.reg
      %1 = quantum.extract %0[ 2] : !quantum.reg -> !quantum.bit
      %out_qubits = quantum.custom "RX"(%cst) %1 : !quantum.bit
      %2 = stablehlo.multiply %arg0, %cst_0 : tensor<f64>
      %3 = quantum.extract %0[ 0] : !quantum.reg -> !quantum.bit
      %extracted = tensor.extract %2[] : tensor<f64>
      %out_qubits_1 = quantum.custom "RY"(%extracted) %3 : !quantum.bit
      %mres, %out_qubit = quantum.measure %out_qubits_1 : i1, !quantum.bit
      %from_elements = tensor.from_elements %mres : tensor<i1>
      %4 = quantum.insert %0[ 0], %out_qubit : !quantum.reg, !quantum.bit
      %5 = quantum.insert %4[ 2], %out_qubits : !quantum.reg, !quantum.bit
      %6 = scf.if %mres -> (!quantum.reg) {
        %16 = quantum.extract %5[ 1] : !quantum.reg -> !quantum.bit
        %out_qubits_2 = quantum.custom "PauliX"() %16 : !quantum.bit
        %17 = quantum.insert %5[ 1], %out_qubits_2 : !quantum.reg, !quantum.bit
        scf.yield %17 : !quantum.reg
      } else {
        scf.yield %5 : !quantum.reg
      }
      %7 = quantum.extract %6[ 1] : !quantum.reg -> !quantum.bit
      %8 = quantum.extract %6[ 2] : !quantum.reg -> !quantum.bit
      %9 = quantum.compbasis qubits %7, %8 : !quantum.obs
      %10 = quantum.sample %9 : tensor<1x2xf64>
      %11 = stablehlo.convert %10 : (tensor<1x2xf64>) -> tensor<1x2xi64>
      %12 = quantum.compbasis qubits %8, %7 : !quantum.obs
      %eigvals, %counts = quantum.counts %12 : tensor<4xf64>, tensor<4xi64>
      %13 = stablehlo.convert %eigvals : (tensor<4xf64>) -> tensor<4xi64>
      %14 = quantum.insert %6[ 1], %7 : !quantum.reg, !quantum.bit
      %15 = quantum.insert %14[ 2], %8 : !quantum.reg, !quantum.bit
      quantum.dealloc %15 : !quantum.reg
      quantum.device_release
      return %11, %13, %counts, %from_elements : tensor<1x2xi64>, tensor<4xi64>, tensor<4xi64>, tensor<i1>
    }
  }
  func.func private @atleast_2d(%arg0: tensor<10xi1>) -> tensor<10x1x1xi1> attributes {llvm.linkage = #llvm.linkage<internal>} {
    %0 = stablehlo.broadcast_in_dim %arg0, dims = [0] : (tensor<10xi1>) -> tensor<10x1x1xi1>
    return %0 : tensor<10x1x1xi1>
  }
  func.func private @atleast_1d(%arg0: tensor<10x1xi1>) attributes {llvm.linkage = #llvm.linkage<internal>} {
    return
  }
  func.func private @_where_1(%arg0: tensor<10x1xi1>, %arg1: tensor<10x2xi64>, %arg2: tensor<i64>) -> tensor<10x2xi64> attributes {llvm.linkage = #llvm.linkage<internal>} {
    %0 = stablehlo.convert %arg2 : tensor<i64>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [0, 1] : (tensor<10x1xi1>) -> tensor<10x2xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<i64>) -> tensor<10x2xi64>
    %3 = stablehlo.select %1, %arg1, %2 : tensor<10x2xi1>, tensor<10x2xi64>
    return %3 : tensor<10x2xi64>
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
