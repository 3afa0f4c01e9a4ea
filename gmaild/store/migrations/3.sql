-- From version 2 to 3. It touches neither messages nor events, so it takes seconds however many there are.

DROP TABLE suspects;
