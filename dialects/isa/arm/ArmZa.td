// The two ops that upstream's arm_sme dialect lacks. The bridge adds them to it when it is loaded.

include "mlir/IR/OpBase.td"

def ArmSME_Dialect : Dialect {
  let name = "arm_sme";
  let cppNamespace = "::arm_za";
}

class ZaOp<string verb, string what> : Op<ArmSME_Dialect, "intr.za." # verb> {
  string intrinsic = "llvm.aarch64.sme.za." # verb;
  let summary = what;
}

def EnableOp : ZaOp<"enable", "turns ZA on, zeroed if it was off">;
def DisableOp : ZaOp<"disable", "turns ZA off">;
