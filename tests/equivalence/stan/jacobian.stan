jacobian += u;
