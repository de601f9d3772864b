func.func @toggle() attributes {arm_za, arm_locally_streaming} {
  "arm_sme.intr.za.enable"() : () -> ()
  "arm_sme.intr.za.disable"() : () -> ()
  return
}
