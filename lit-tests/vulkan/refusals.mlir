// RUN: matrix-opt %s --split-input-file --convert-vector-to-coop-matrix --verify-diagnostics -o /dev/null

func.func @plain(%a: memref<8x8xf32>, %c: memref<8x8xf32>) {
  // expected-remark @below {{contraction does not use the cooperative matrices of nvidia: no instruction takes f32 × f32 → f32}}
  linalg.matmul ins(%a, %a : memref<8x8xf32>, memref<8x8xf32>) outs(%c : memref<8x8xf32>)
  return
}

// -----

func.func private @external()

func.func @calls() {
  // expected-error @below {{cannot call an external or a recursive function}}
  call @external() : () -> ()
  return
}

// -----

func.func @prints(%x: f32) {
  // expected-error @below {{vector.print cannot run on Vulkan}}
  vector.print %x : f32
  return
}

// -----

// expected-error @below {{a Vulkan function cannot pass memref<*xf32>}}
func.func @unranked(%x: memref<*xf32>) {
  return
}

// -----

func.func @sized_by_data(%count: memref<index>) -> memref<?xf32> {
  // expected-error @below {{the result of memref.load is needed to launch a Vulkan kernel}}
  %n = memref.load %count[] : memref<index>
  %y = memref.alloc(%n) : memref<?xf32>
  return %y : memref<?xf32>
}

// -----

func.func @scatters(%x: memref<4xindex>, %y: memref<4xindex>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : memref<4xindex>) {
  ^bb0(%i: index):
    // expected-error @below {{memref.store cannot run inside a Vulkan kernel}}
    memref.store %i, %y[%i] : memref<4xindex>
    linalg.yield %i : index
  }
  return
}

// -----

func.func @double_sine(%x: tensor<4xf64>) -> tensor<4xf64> {
  // expected-error @below {{Vulkan has no math.sin for f64}}
  %y = math.sin %x : tensor<4xf64>
  return %y : tensor<4xf64>
}

// -----

// expected-error @below {{a global for Vulkan must be constant}}
memref.global "private" @state : memref<4xf32> = dense<[1.0, 2.0, 3.0, 4.0]>

func.func @keeps_state(%x: memref<4xf32>) {
  %state = memref.get_global @state : memref<4xf32>
  memref.copy %x, %state : memref<4xf32> to memref<4xf32>
  return
}

// -----

func.func @huge(%x: memref<65536x65536xi8>, %y: i8) {
  // expected-error @below {{Vulkan kernels index in 32 bits, and 4294967296 does not fit}}
  linalg.fill ins(%y : i8) outs(%x : memref<65536x65536xi8>)
  return
}

// -----

func.func @shuffles_a_vector(%x: vector<4xf32>, %y: vector<4xf32>) -> vector<4xf32> {
  // expected-error @below {{vector.shuffle cannot run on Vulkan}}
  %z = vector.shuffle %x, %y [0, 5, 3, 6] : vector<4xf32>, vector<4xf32>
  return %z : vector<4xf32>
}

// -----

func.func @shaped_by_data(%x: tensor<?xf32>, %shape: tensor<2xi64>) -> tensor<?x?xf32> {
  // expected-error @below {{the shape of tensor.reshape must come from sizes and integer arguments}}
  %y = tensor.reshape %x(%shape) : (tensor<?xf32>, tensor<2xi64>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// -----

func.func @branches_on_data(%k: tensor<i1>, %x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{the result of tensor.extract is needed to launch a Vulkan kernel}}
  %holds = tensor.extract %k[] : tensor<i1>
  %z = scf.if %holds -> tensor<4xf32> {
    %sum = arith.addf %x, %y : tensor<4xf32>
    scf.yield %sum : tensor<4xf32>
  } else {
    scf.yield %x : tensor<4xf32>
  }
  return %z : tensor<4xf32>
}
