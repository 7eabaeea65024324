// RUN: not qhil opt %s 2>&1 | filecheck %s

// An op keeps its properties as Python attributes, and one that it lacks must not take the place of another.

kernel.variant(starts = [], stops = []) {
  "kernel.store"() <{at = #pulse.value<"\"0\"">, origin = #pulse.origin<"{\"file\":\"a\"}">, word = #builtin.int<0>,
                     parent = 1}> : () -> ()
}

// CHECK: 'parent' is not defined
