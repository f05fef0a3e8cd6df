name: age
title: Age alone
items:
  age: {attribute: age, coefficient: 1}
