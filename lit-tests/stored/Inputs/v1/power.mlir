func.func @main() {
  %a = arith.constant dense<[1, 2, 3, 4, 5, 6, 7, -8]> : vector<8xi16>
  %row = arith.constant dense<100> : vector<4xi32>
  %acc = ppc_mma.assemble_acc %row, %row, %row, %row : vector<4xi32>
  %sum = ppc_mma.pmxvi16ger2pp %acc, %a, %a rows(1) columns(11) products(2)
  %rows:4 = ppc_mma.disassemble_acc %sum : vector<4xi32>
  vector.print %rows#0 : vector<4xi32>
  return
}
