#map = affine_map<(d0) -> ()>
#map1 = affine_map<(d0) -> (d0)>
module @layers {
  func.func private @__catalyst_arraylist_popf64(%arg0: memref<memref<?xf64>>, %arg1: memref<index>, %arg2: memref<index>) -> f64 {
    %c1 = arith.constant 1 : index
    %0 = memref.load %arg0[] : memref<memref<?xf64>>
    %1 = memref.load %arg1[] : memref<index>
    %2 = arith.subi %1, %c1 : index
    %3 = memref.load %0[%2] : memref<?xf64>
    memref.store %2, %arg1[] : memref<index>
    return %3 : f64
  }
  func.func private @__catalyst_arraylist_pushf64(%arg0: memref<memref<?xf64>>, %arg1: memref<index>, %arg2: memref<index>, %arg3: f64) {
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %0 = memref.load %arg1[] : memref<index>
    %1 = memref.load %arg2[] : memref<index>
    %2 = arith.cmpi eq, %0, %1 : index
    scf.if %2 {
      %5 = arith.muli %1, %c2 : index
      %6 = memref.load %arg0[] : memref<memref<?xf64>>
      %7 = memref.realloc %6(%5) : memref<?xf64> to memref<?xf64>
      memref.store %7, %arg0[] : memref<memref<?xf64>>
      memref.store %5, %arg2[] : memref<index>
    }
    %3 = memref.load %arg0[] : memref<memref<?xf64>>
    memref.store %arg3, %3[%0] : memref<?xf64>
    %4 = arith.addi %0, %c1 : index
    memref.store %4, %arg1[] : memref<index>
    return
  }
  memref.global "private" constant @__constant_2xi64 : memref<2xi64> = dense<[1, 0]> {alignment = 64 : i64}
  memref.global "private" constant @__constant_1xf64_1 : memref<1xf64> = dense<5.000000e-01> {alignment = 64 : i64}
  memref.global "private" constant @__constant_1xf64_0 : memref<1xf64> = dense<-1.000000e+00> {alignment = 64 : i64}
  memref.global "private" constant @__constant_1xf64 : memref<1xf64> = dense<3.000000e-01> {alignment = 64 : i64}
  memref.global "private" constant @__constant_xf64 : memref<f64> = dense<1.000000e+00> {alignment = 64 : i64}
  memref.global "private" constant @__constant_xi64 : memref<i64> = dense<0> {alignment = 64 : i64}
  func.func public @jit_layers(%arg0: memref<f64>, %arg1: memref<3xf64>) -> (memref<f64>, memref<f64>, memref<4xf64>) attributes {llvm.copy_memref, llvm.emit_c_interface} {
    %0 = llvm.mlir.constant(3735928559 : index) : i64
    %1 = memref.get_global @__constant_1xf64 : memref<1xf64>
    %2 = memref.get_global @__constant_1xf64_0 : memref<1xf64>
    %3 = memref.get_global @__constant_1xf64_1 : memref<1xf64>
    %4 = memref.get_global @__constant_2xi64 : memref<2xi64>
    %5:3 = call @layers_0(%4, %3, %2, %1, %arg0, %arg1) : (memref<2xi64>, memref<1xf64>, memref<1xf64>, memref<1xf64>, memref<f64>, memref<3xf64>) -> (memref<f64>, memref<f64>, memref<4xf64>)
    %6 = builtin.unrealized_conversion_cast %5#0 : memref<f64> to !llvm.struct<(ptr, ptr, i64)>
    %7 = llvm.extractvalue %6[0] : !llvm.struct<(ptr, ptr, i64)> 
    %8 = llvm.ptrtoint %7 : !llvm.ptr to i64
    %9 = llvm.icmp "eq" %0, %8 : i64
    %10 = scf.if %9 -> (memref<f64>) {
      %alloc = memref.alloc() : memref<f64>
      memref.copy %5#0, %alloc : memref<f64> to memref<f64>
      scf.yield %alloc : memref<f64>
    } else {
      scf.yield %5#0 : memref<f64>
    }
    %11 = builtin.unrealized_conversion_cast %5#1 : memref<f64> to !llvm.struct<(ptr, ptr, i64)>
    %12 = llvm.extractvalue %11[0] : !llvm.struct<(ptr, ptr, i64)> 
    %13 = llvm.ptrtoint %12 : !llvm.ptr to i64
    %14 = llvm.icmp "eq" %0, %13 : i64
    %15 = scf.if %14 -> (memref<f64>) {
      %alloc = memref.alloc() : memref<f64>
      memref.copy %5#1, %alloc : memref<f64> to memref<f64>
      scf.yield %alloc : memref<f64>
    } else {
      scf.yield %5#1 : memref<f64>
    }
    %16 = builtin.unrealized_conversion_cast %5#2 : memref<4xf64> to !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>
    %17 = llvm.extractvalue %16[0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %18 = llvm.ptrtoint %17 : !llvm.ptr to i64
    %19 = llvm.icmp "eq" %0, %18 : i64
    %20 = scf.if %19 -> (memref<4xf64>) {
      %alloc = memref.alloc() : memref<4xf64>
      memref.copy %5#2, %alloc : memref<4xf64> to memref<4xf64>
      scf.yield %alloc : memref<4xf64>
    } else {
      scf.yield %5#2 : memref<4xf64>
    }
    return %10, %15, %20 : memref<f64>, memref<f64>, memref<4xf64>
  }
  func.func public @layers_0(%arg0: memref<2xi64>, %arg1: memref<1xf64>, %arg2: memref<1xf64>, %arg3: memref<1xf64>, %arg4: memref<f64>, %arg5: memref<3xf64>) -> (memref<f64>, memref<f64>, memref<4xf64>) attributes {diff_method = "parameter-shift", llvm.linkage = #llvm.linkage<internal>, qnode} {
    %c32 = arith.constant 32 : index
    %cst = arith.constant 0.000000e+00 : f64
    %c1_i64 = arith.constant 1 : i64
    %c2 = arith.constant 2 : index
    %c3_i64 = arith.constant 3 : i64
    %false = arith.constant false
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %c0 = arith.constant 0 : index
    %cst_0 = arith.constant 3.000000e-01 : f64
    %c0_i64 = arith.constant 0 : i64
    %0 = memref.get_global @__constant_xi64 : memref<i64>
    %1 = memref.get_global @__constant_xf64 : memref<f64>
    %2 = memref.load %arg4[] : memref<f64>
    quantum.device shots(%c0_i64) ["liblightning_qubit_catalyst.so", "LightningSimulator", "{'mcmc': False, 'num_burnin': 0, 'kernel_name': None}"]
    %3 = quantum.alloc( 4) : !quantum.reg
    %4 = quantum.extract %3[ 0] : !quantum.reg -> !quantum.bit
    %5 = quantum.extract %3[ 1] : !quantum.reg -> !quantum.bit
    %alloc = memref.alloc() {alignment = 64 : i64} : memref<2xi64>
    linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel"]} ins(%0 : memref<i64>) outs(%alloc : memref<2xi64>) {
    ^bb0(%in: i64, %out: i64):
      linalg.yield %in : i64
    }
    %alloc_1 = memref.alloc() {alignment = 64 : i64} : memref<2xi1>
    linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel"]} ins(%arg0, %alloc : memref<2xi64>, memref<2xi64>) outs(%alloc_1 : memref<2xi1>) {
    ^bb0(%in: i64, %in_16: i64, %out: i1):
      %39 = arith.cmpi ne, %in, %in_16 : i64
      linalg.yield %39 : i1
    }
    memref.dealloc %alloc : memref<2xi64>
    %6:2 = quantum.set_basis_state(%alloc_1) %4, %5 : (memref<2xi1>, !quantum.bit, !quantum.bit) -> (!quantum.bit, !quantum.bit)
    memref.dealloc %alloc_1 : memref<2xi1>
    quantum.gphase(%cst_0)
    %7 = quantum.insert %3[ 0], %6#0 : !quantum.reg, !quantum.bit
    %8 = quantum.insert %7[ 1], %6#1 : !quantum.reg, !quantum.bit
    %9 = scf.for %arg6 = %c0 to %c3 step %c1 iter_args(%arg7 = %8) -> (!quantum.reg) {
      %39 = arith.index_cast %arg6 : index to i64
      %40 = arith.cmpi slt, %39, %c0_i64 : i64
      %41 = arith.addi %39, %c3_i64 : i64
      %42 = arith.select %40, %41, %39 : i64
      %43 = arith.index_cast %42 : i64 to index
      %44 = arith.maxsi %43, %c0 : index
      %45 = arith.minsi %44, %c2 : index
      %subview = memref.subview %arg5[%45] [1] [1] : memref<3xf64> to memref<1xf64, strided<[1], offset: ?>>
      %collapse_shape = memref.collapse_shape %subview [] : memref<1xf64, strided<[1], offset: ?>> into memref<f64, strided<[], offset: ?>>
      %46 = quantum.extract %arg7[%39] : !quantum.reg -> !quantum.bit
      %47 = memref.load %collapse_shape[] : memref<f64, strided<[], offset: ?>>
      %out_qubits_16 = quantum.custom "RY"(%47) %46 : !quantum.bit
      %48 = arith.addi %39, %c1_i64 : i64
      %49 = func.call @remainder_0.detensorized(%48, %c3_i64) : (i64, i64) -> i64
      %50 = quantum.extract %arg7[%49] : !quantum.reg -> !quantum.bit
      %out_qubits_17:2 = quantum.custom "CNOT"() %out_qubits_16, %50 : !quantum.bit, !quantum.bit
      %51 = quantum.insert %arg7[%39], %out_qubits_17#0 : !quantum.reg, !quantum.bit
      %52 = quantum.insert %51[%49], %out_qubits_17#1 : !quantum.reg, !quantum.bit
      scf.yield %52 : !quantum.reg
    }
    %alloc_2 = memref.alloc() : memref<32xf64>
    %cast = memref.cast %alloc_2 : memref<32xf64> to memref<?xf64>
    %alloc_3 = memref.alloc() : memref<memref<?xf64>>
    %alloc_4 = memref.alloc() : memref<index>
    %alloc_5 = memref.alloc() : memref<index>
    memref.store %cast, %alloc_3[] : memref<memref<?xf64>>
    memref.store %c0, %alloc_4[] : memref<index>
    memref.store %c32, %alloc_5[] : memref<index>
    %alloc_6 = memref.alloc() : memref<32xi64>
    %cast_7 = memref.cast %alloc_6 : memref<32xi64> to memref<?xi64>
    %alloc_8 = memref.alloc() : memref<memref<?xi64>>
    memref.store %cast_7, %alloc_8[] : memref<memref<?xi64>>
    %alloc_9 = memref.alloc() {alignment = 64 : i64} : memref<f64>
    linalg.fill ins(%cst : f64) outs(%alloc_9 : memref<f64>)
    linalg.dot ins(%arg5, %arg5 : memref<3xf64>, memref<3xf64>) outs(%alloc_9 : memref<f64>)
    %10 = memref.load %alloc_9[] : memref<f64>
    memref.dealloc %alloc_9 : memref<f64>
    %11 = math.sin %2 : f64
    %12 = arith.addf %11, %10 : f64
    call @__catalyst_arraylist_pushf64(%alloc_3, %alloc_4, %alloc_5, %12) : (memref<memref<?xf64>>, memref<index>, memref<index>, f64) -> ()
    %13 = memref.load %arg4[] : memref<f64>
    call @__catalyst_arraylist_pushf64(%alloc_3, %alloc_4, %alloc_5, %13) : (memref<memref<?xf64>>, memref<index>, memref<index>, f64) -> ()
    %14 = quantum.extract %9[ 2] : !quantum.reg -> !quantum.bit
    %15 = quantum.extract %9[ 0] : !quantum.reg -> !quantum.bit
    %16 = call @__catalyst_arraylist_popf64(%alloc_3, %alloc_4, %alloc_5) : (memref<memref<?xf64>>, memref<index>, memref<index>) -> f64
    %17 = arith.negf %16 : f64
    %out_qubits:2 = quantum.custom "CRY"(%17) %15, %14 : !quantum.bit, !quantum.bit
    %18 = call @__catalyst_arraylist_popf64(%alloc_3, %alloc_4, %alloc_5) : (memref<memref<?xf64>>, memref<index>, memref<index>) -> f64
    %19 = arith.negf %18 : f64
    %out_qubits_10 = quantum.custom "RX"(%19) %out_qubits#0 : !quantum.bit
    %20 = memref.load %alloc_3[] : memref<memref<?xf64>>
    memref.dealloc %20 : memref<?xf64>
    memref.dealloc %alloc_3 : memref<memref<?xf64>>
    memref.dealloc %alloc_4 : memref<index>
    memref.dealloc %alloc_5 : memref<index>
    %21 = memref.load %alloc_8[] : memref<memref<?xi64>>
    memref.dealloc %21 : memref<?xi64>
    memref.dealloc %alloc_8 : memref<memref<?xi64>>
    %22 = quantum.extract %9[ 1] : !quantum.reg -> !quantum.bit
    %out_qubits_11, %out_ctrl_qubits = quantum.custom "S"() %22 ctrls(%out_qubits#1) ctrlvals(%false) : !quantum.bit ctrls !quantum.bit
    %23 = quantum.namedobs %out_qubits_10[ PauliZ] : !quantum.obs
    %24 = quantum.hamiltonian(%arg1 : memref<1xf64>) %23 : !quantum.obs
    %25 = quantum.namedobs %out_qubits_11[ PauliX] : !quantum.obs
    %26 = quantum.namedobs %out_ctrl_qubits[ PauliY] : !quantum.obs
    %27 = quantum.tensor %25, %26 : !quantum.obs
    %28 = quantum.hamiltonian(%arg2 : memref<1xf64>) %27 : !quantum.obs
    %29 = quantum.namedobs %out_qubits_10[ PauliX] : !quantum.obs
    %30 = quantum.hamiltonian(%arg3 : memref<1xf64>) %29 : !quantum.obs
    %alloc_12 = memref.alloc() {alignment = 64 : i64} : memref<3xf64>
    linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel"]} ins(%1 : memref<f64>) outs(%alloc_12 : memref<3xf64>) {
    ^bb0(%in: f64, %out: f64):
      linalg.yield %in : f64
    }
    %31 = quantum.hamiltonian(%alloc_12 : memref<3xf64>) %24, %28, %30 : !quantum.obs
    memref.dealloc %alloc_12 : memref<3xf64>
    %32 = quantum.expval %31 : f64
    %alloc_13 = memref.alloc() {alignment = 64 : i64} : memref<f64>
    memref.store %32, %alloc_13[] : memref<f64>
    %33 = quantum.namedobs %out_qubits_11[ PauliZ] : !quantum.obs
    %34 = quantum.var %33 : f64
    %alloc_14 = memref.alloc() {alignment = 64 : i64} : memref<f64>
    memref.store %34, %alloc_14[] : memref<f64>
    %35 = quantum.compbasis qubits %out_ctrl_qubits, %out_qubits_10 : !quantum.obs
    %alloc_15 = memref.alloc() : memref<4xf64>
    quantum.probs %35 in(%alloc_15 : memref<4xf64>)
    %36 = quantum.insert %9[ 1], %out_qubits_11 : !quantum.reg, !quantum.bit
    %37 = quantum.insert %36[ 2], %out_ctrl_qubits : !quantum.reg, !quantum.bit
    %38 = quantum.insert %37[ 0], %out_qubits_10 : !quantum.reg, !quantum.bit
    quantum.dealloc %38 : !quantum.reg
    quantum.device_release
    return %alloc_13, %alloc_14, %alloc_15 : memref<f64>, memref<f64>, memref<4xf64>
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
